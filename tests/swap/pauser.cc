// pauser PID: stops that process for 4 s out of every 12, until it has gone. It locks its own memory, so it
// goes on while the host waits for swap.

#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <string>

int main(int argc, char** argv) {
  if (argc != 2 || mlockall(MCL_CURRENT) != 0) return 1;
  const pid_t pid = std::stoi(argv[1]);
  while (kill(pid, SIGCONT) == 0) {
    sleep(8);
    kill(pid, SIGSTOP);
    sleep(4);
  }
}
