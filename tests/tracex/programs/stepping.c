volatile int total;

__attribute__((noipa)) int inner(int n)
{
    total += n;
    return total;
}

__attribute__((noipa)) int outer(int n)
{
    int first = inner(n);
    int second = inner(first);
    return first + second;
}

int main(void)
{
    int result = outer(2);
    total = result;
    return total != 6;
}
