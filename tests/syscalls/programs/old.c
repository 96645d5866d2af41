// Makes a 32-bit system call.
int main(void) {
    // 20 is getpid here, and writev among x86_64's calls.
    long result = 20;
    __asm__ volatile("int $0x80" : "+a"(result) : "b"(1), "c"(2), "d"(3) : "memory", "r8", "r9", "r10", "r11");
}
