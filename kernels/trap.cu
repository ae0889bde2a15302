// __trap ends the kernel, and the context with it.

__global__ void give_up()
{
    __trap();
}

int main()
{
    give_up<<<1, 1>>>(); // expect: kernel-fault "`give_up`"
    cudaDeviceSynchronize();
}
