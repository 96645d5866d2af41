/*
 * What DTrace takes from the kernel's types and its own library, as it is on
 * x86-64 Linux. A script's own definition of any of these names wins.
 */

typedef char int8_t, __s8, *caddr_t;
typedef short int16_t, __s16;
typedef int int32_t, __s32, pid_t, id_t, processorid_t, boolean_t, clockid_t, key_t, wchar_t;
typedef long int64_t, __s64, intptr_t, ptrdiff_t, ssize_t, off_t, off64_t, offset_t, loff_t,
	time_t, clock_t, hrtime_t, suseconds_t, longlong_t, intmax_t;
typedef unsigned char uint8_t, uchar_t, u_char, u_int8_t, u8, __u8, _Bool, bool;
typedef unsigned short uint16_t, ushort_t, u_short, u_int16_t, u16, __u16, __be16,
	ushort, in_port_t, sa_family_t;
typedef unsigned uint32_t, uint_t, u_int, u_int32_t, u32, uid_t, gid_t, mode_t, socklen_t,
	uint, __u32, __be32, in_addr_t, ipaddr_t;
typedef unsigned long uint64_t, ulong_t, u_long, u_int64_t, u64, uintptr_t, size_t, dev_t,
	ulong, __u64, __be64, ino_t, pthread_t, u_longlong_t, uintmax_t, user_addr_t;

typedef struct timespec { time_t tv_sec; long tv_nsec; } timespec_t;
struct timeval { time_t tv_sec; suseconds_t tv_usec; };
typedef struct iovec { void *iov_base; size_t iov_len; } iovec_t;
struct pollfd { int fd; short events, revents; };
struct msghdr {
	void *msg_name;
	socklen_t msg_namelen;
	struct iovec *msg_iov;
	size_t msg_iovlen;
	void *msg_control;
	size_t msg_controllen;
	int msg_flags;
};
struct in_addr { in_addr_t s_addr; };
typedef struct in6_addr {
	union {
		uint8_t s6_addr[16];
		union { uint8_t u6_addr8[16]; uint16_t u6_addr16[8]; uint32_t u6_addr32[4]; } in6_u;
	};
} in6_addr_t;
struct sockaddr { sa_family_t sa_family; char sa_data[14]; };
struct sockaddr_un { sa_family_t sun_family; char sun_path[108]; };
struct sockaddr_in {
	sa_family_t sin_family;
	in_port_t sin_port;
	struct in_addr sin_addr;
	uint8_t sin_zero[8];
};
struct sockaddr_in6 {
	sa_family_t sin6_family;
	in_port_t sin6_port;
	uint32_t sin6_flowinfo;
	struct in6_addr sin6_addr;
	uint32_t sin6_scope_id;
};

inline long NULL = 0;
inline string zonename = "global";

enum { B_FALSE, B_TRUE };
enum { PR_MODEL_ILP32 = 1, PR_MODEL_LP64, PR_MODEL_NATIVE = PR_MODEL_LP64 };
enum {
	R_RAX, R_RBX, R_RCX, R_RDX, R_RSI, R_RDI, R_RBP, R_RSP, R_R8, R_R9, R_R10, R_R11,
	R_R12, R_R13, R_R14, R_R15, R_RIP, R_RFL, R_CS, R_SS, R_DS, R_ES, R_FS, R_GS,
	R_PC = R_RIP, R_SP = R_RSP, R_FP = R_RBP, R_PS = R_RFL, R_R0 = R_RAX, R_R1 = R_RDX,
	R_EAX = R_RAX, R_EBX, R_ECX, R_EDX, R_ESI, R_EDI, R_EBP, R_ESP, R_UESP = R_RSP,
	R_EIP = R_RIP, R_EFL
};
enum {
	DTRACEFLT_UNKNOWN, DTRACEFLT_BADADDR, DTRACEFLT_BADALIGN, DTRACEFLT_ILLOP,
	DTRACEFLT_DIVZERO, DTRACEFLT_NOSCRATCH, DTRACEFLT_KPRIV, DTRACEFLT_UPRIV,
	DTRACEFLT_TUPOFLOW, DTRACEFLT_BADSTACK
};
enum {
	AF_UNSPEC, AF_UNIX, AF_INET, AF_INET6 = 10
};
enum {
	O_RDONLY, O_WRONLY, O_RDWR, O_ACCMODE, O_CREAT = 0x40, O_EXCL = 0x80, O_NOCTTY = 0x100,
	O_TRUNC = 0x200, O_APPEND = 0x400, O_NONBLOCK = 0x800, O_DIRECTORY = 0x10000,
	O_NOFOLLOW = 0x20000, O_CLOEXEC = 0x80000, AT_FDCWD = -100
};
enum {
	SIGHUP = 1, SIGINT, SIGQUIT, SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE, SIGKILL,
	SIGUSR1, SIGSEGV, SIGUSR2, SIGPIPE, SIGALRM, SIGTERM, SIGSTKFLT, SIGCHLD, SIGCONT,
	SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU, SIGURG, SIGXCPU, SIGXFSZ, SIGVTALRM, SIGPROF,
	SIGWINCH, SIGIO, SIGPWR, SIGSYS
};
enum {
	EPERM = 1, ENOENT, ESRCH, EINTR, EIO, ENXIO, E2BIG, ENOEXEC, EBADF, ECHILD, EAGAIN,
	ENOMEM, EACCES, EFAULT, ENOTBLK, EBUSY, EEXIST, EXDEV, ENODEV, ENOTDIR, EISDIR, EINVAL,
	ENFILE, EMFILE, ENOTTY, ETXTBSY, EFBIG, ENOSPC, ESPIPE, EROFS, EMLINK, EPIPE, EDOM,
	ERANGE, EDEADLK, ENAMETOOLONG, ENOLCK, ENOSYS, ENOTEMPTY, ELOOP, ENOMSG = 42, EIDRM,
	ECHRNG, EL2NSYNC, EL3HLT, EL3RST, ELNRNG, EUNATCH, ENOCSI, EL2HLT, EBADE, EBADR,
	EXFULL, ENOANO, EBADRQC, EBADSLT, EBFONT = 59, ENOSTR, ENODATA, ETIME, ENOSR, ENONET,
	ENOPKG, EREMOTE, ENOLINK, EADV, ESRMNT, ECOMM, EPROTO, EMULTIHOP, EDOTDOT, EBADMSG,
	EOVERFLOW, ENOTUNIQ, EBADFD, EREMCHG, ELIBACC, ELIBBAD, ELIBSCN, ELIBMAX, ELIBEXEC,
	EILSEQ, ERESTART, ESTRPIPE, EUSERS, ENOTSOCK, EDESTADDRREQ, EMSGSIZE, EPROTOTYPE,
	ENOPROTOOPT, EPROTONOSUPPORT, ESOCKTNOSUPPORT, EOPNOTSUPP, EPFNOSUPPORT, EAFNOSUPPORT,
	EADDRINUSE, EADDRNOTAVAIL, ENETDOWN, ENETUNREACH, ENETRESET, ECONNABORTED, ECONNRESET,
	ENOBUFS, EISCONN, ENOTCONN, ESHUTDOWN, ETOOMANYREFS, ETIMEDOUT, ECONNREFUSED,
	EHOSTDOWN, EHOSTUNREACH, EALREADY, EINPROGRESS, ESTALE, EUCLEAN, ENOTNAM, ENAVAIL,
	EISNAM, EREMOTEIO, EDQUOT, ENOMEDIUM, EMEDIUMTYPE, ECANCELED, ENOKEY, EKEYEXPIRED,
	EKEYREVOKED, EKEYREJECTED, EOWNERDEAD, ENOTRECOVERABLE, ERFKILL, EWOULDBLOCK = EAGAIN,
	ENOTSUP = EOPNOTSUPP
};
