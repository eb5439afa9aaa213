// The padding is zero and keeps the size. A block stages the weights of its filters in shared memory.
constexpr int GROUP = 4;

extern "C" __global__ void conv_layer(float* __restrict__ output, const float* __restrict__ input,
                                      const float* __restrict__ weights, const float* __restrict__ bias, int channels,
                                      int filters, int side) {
    extern __shared__ float staged[];
    int groups = filters / GROUP, image = blockIdx.z / groups, first = blockIdx.z % groups * GROUP;
    int taps = 9 * channels;
    for (int k = threadIdx.y * blockDim.x + threadIdx.x; k < GROUP * taps; k += blockDim.x * blockDim.y)
        staged[k] = weights[first * taps + k];
    __syncthreads();

    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= side || y >= side) return;
    float sums[GROUP];
#pragma unroll
    for (int f = 0; f < GROUP; f++) sums[f] = bias[first + f];
    for (int c = 0; c < channels; c++) {
        const float* plane = input + (image * channels + c) * side * side;
#pragma unroll
        for (int k = 0; k < 9; k++) {
            int row = y + k / 3 - 1, col = x + k % 3 - 1;
            float value = row >= 0 && row < side && col >= 0 && col < side ? plane[row * side + col] : 0.0f;
#pragma unroll
            for (int f = 0; f < GROUP; f++) sums[f] += value * staged[f * taps + 9 * c + k];
        }
    }
#pragma unroll
    for (int f = 0; f < GROUP; f++)
        output[((image * filters + first + f) * side + y) * side + x] = fmaxf(sums[f], 0.0f);
}
