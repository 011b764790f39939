#!/usr/bin/env bash
# The tests that change the machine, in one boot.
exec tools/vm-run --kernel 6.12 -- bash -ec 'tests/cli/auto_budget_in_vm.sh; tests/cli/doctor_in_vm.sh'
