// cudaMemcpyToSymbol takes the variable itself. With &, the constant stays zero.

__constant__ float gain;

int main()
{
    float wanted = 2;
    cudaMemcpyToSymbol(&gain, &wanted, sizeof gain); // expect: api-error "no device variable"
}
