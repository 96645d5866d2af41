//! The classes of calls, which have the names and the members that strace gives them.

use super::{Syscall, by_name};

/// Calls that deal with one kind of thing.
#[derive(Clone, Copy)]
pub struct Class {
    /// Its name, without the `%`.
    pub name: &'static str,
    members: &'static str,
}

/// Every class.
pub const CLASSES: [Class; 6] = [
    Class::FILE,
    Class::DESC,
    Class::NETWORK,
    Class::PROCESS,
    Class::SIGNAL,
    Class::MEMORY,
];

impl Class {
    /// The class of this name. `net` is short for `network`.
    pub fn named(name: &str) -> Option<Self> {
        let name = if name == "net" { "network" } else { name };
        CLASSES.into_iter().find(|class| class.name == name)
    }

    /// Its calls.
    pub fn calls(self) -> impl Iterator<Item = &'static Syscall> {
        let names = self.members.split_ascii_whitespace();
        names.map(|name| by_name(name).expect("a class lists calls of the table"))
    }

    pub(super) fn contains(self, call: &Syscall) -> bool {
        self.members
            .split_ascii_whitespace()
            .any(|name| name == call.name)
    }

    pub(super) const FILE: Self = Self {
        name: "file",
        members: "
            open openat openat2 creat name_to_handle_at execve execveat uselib
            stat lstat newfstatat statx statfs access faccessat faccessat2 readlink readlinkat
            file_getattr file_setattr
            getcwd chdir chroot mkdir mkdirat rmdir mknod mknodat truncate
            link linkat symlink symlinkat unlink unlinkat rename renameat renameat2
            chmod fchmodat fchmodat2 chown lchown fchownat utime utimes futimesat utimensat
            getxattr lgetxattr getxattrat setxattr lsetxattr setxattrat listxattr llistxattr
            listxattrat removexattr lremovexattr removexattrat
            mount umount2 pivot_root open_tree open_tree_attr move_mount mount_setattr fsconfig
            fspick
            swapon swapoff quotactl acct inotify_add_watch fanotify_mark",
    };

    const DESC: Self = Self {
        name: "desc",
        members: "
            open openat openat2 creat open_by_handle_at name_to_handle_at close dup dup2 dup3 pipe
            pipe2 fcntl ioctl flock lseek mmap execveat
            read readv pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2 sendfile
            splice vmsplice tee copy_file_range
            fsync fdatasync syncfs sync_file_range readahead fadvise64 fallocate ftruncate
            cachestat
            fstat newfstatat statx fstatfs faccessat faccessat2 readlinkat getdents getdents64
            file_getattr file_setattr
            fchdir fchroot mkdirat mknodat linkat symlinkat unlinkat renameat renameat2 fchmod
            fchmodat fchmodat2 fchown fchownat futimesat utimensat
            fgetxattr getxattrat fsetxattr setxattrat flistxattr listxattrat fremovexattr
            removexattrat
            poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait
            epoll_pwait2 io_uring_setup io_uring_enter io_uring_register
            eventfd eventfd2 signalfd signalfd4 timerfd_create timerfd_gettime timerfd_settime
            memfd_create memfd_secret userfaultfd
            inotify_init inotify_init1 inotify_add_watch inotify_rm_watch fanotify_init
            fanotify_mark
            mq_open mq_timedsend mq_timedreceive mq_notify mq_getsetattr
            pidfd_open pidfd_getfd pidfd_send_signal process_madvise process_mrelease setns
            open_tree open_tree_attr move_mount mount_setattr fsopen fsconfig fsmount fspick
            quotactl_fd
            landlock_create_ruleset landlock_add_rule landlock_restrict_self bpf perf_event_open
            finit_module kexec_file_load",
    };

    const NETWORK: Self = Self {
        name: "network",
        members: "
            socket socketpair bind listen accept accept4 connect shutdown getsockname getpeername
            getsockopt setsockopt
            sendto sendmsg sendmmsg sendfile recvfrom recvmsg recvmmsg getpmsg putpmsg",
    };

    const PROCESS: Self = Self {
        name: "process",
        members: "
            fork vfork clone clone3 execve execveat exit exit_group wait4 waitid
            kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo pidfd_send_signal",
    };

    const SIGNAL: Self = Self {
        name: "signal",
        members: "
            rt_sigaction rt_sigprocmask rt_sigpending rt_sigreturn sigaltstack
            pause rt_sigsuspend rt_sigtimedwait signalfd signalfd4 io_uring_enter
            kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo pidfd_send_signal",
    };

    const MEMORY: Self = Self {
        name: "memory",
        members: "
            brk mmap munmap mremap remap_file_pages mprotect pkey_mprotect mseal map_shadow_stack
            shmat shmdt
            msync mincore madvise mlock mlock2 munlock mlockall munlockall
            mbind get_mempolicy set_mempolicy set_mempolicy_home_node migrate_pages move_pages
            io_setup io_destroy io_uring_register",
    };
}
