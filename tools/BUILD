exports_files(["vm-run"])
