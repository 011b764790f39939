{
  global:
    malloc; calloc; realloc; free; aligned_alloc; memalign; posix_memalign; valloc; pvalloc;
    malloc_usable_size; malloc_trim; cfree;
    __libc_malloc; __libc_calloc; __libc_realloc; __libc_free; __libc_memalign; __libc_valloc; __libc_pvalloc;
    mallocx; rallocx; xallocx; sallocx; nallocx; dallocx; sdallocx;
    mallctl; mallctlnametomib; mallctlbymib; malloc_stats_print;
    mmap; mmap64; mremap; munmap; madvise; mprotect; pkey_mprotect; sbrk; brk; shmat;
    posix_madvise; process_madvise;
    open; open64; openat; openat64; openat2; __open_2; __open64_2; __openat_2; __openat64_2; fopen; fopen64;
    freopen; freopen64; mkostemp; mkostemp64; mkostemps; mkostemps64; open_by_handle_at; pidfd_getfd;
    fcntl; fcntl64; setsockopt; recvmsg; recvmmsg;
    mlock; mlock2; mlockall; munlockall; process_vm_writev;
    pthread_create; pthread_mutex_init; __register_atfork; fork; forkpty; daemon; _Fork; clone; syscall; prctl; unshare; setns; chroot;
    execve; execveat; fexecve; execv; execvp; execvpe; execl; execle; execlp; posix_spawn; posix_spawnp;
    setuid; seteuid; setreuid; setresuid;
    sigaction; signal; __sysv_signal; bsd_signal; ssignal; sysv_signal; sigset; _exit; _Exit; abort;
    getrlimit; getrlimit64; setrlimit; setrlimit64; prlimit; prlimit64;
    farheap_services_2;
  local: *;
};
