// One level of the discrete wavelet transform with the eight-tap Daubechies filter, on periodic signals.
__constant__ float low_pass[8] = {0.23037781f,  0.71484657f, 0.63088077f, -0.02798377f,
                                  -0.18703481f, 0.03084138f, 0.03288301f, -0.01059740f};

extern "C" __global__ void wavelet_level(float* __restrict__ smooth, float* __restrict__ detail,
                                         const float2* __restrict__ input, int pairs) {
    int k = blockIdx.x * blockDim.x + threadIdx.x;
    if (k >= pairs) return;
    size_t row = (size_t)blockIdx.y * pairs;
    float low = 0.0f, high = 0.0f;
#pragma unroll
    for (int t = 0; t < 4; t++) {
        float2 x = input[row + (k + t < pairs ? k + t : k + t - pairs)];
        low += low_pass[2 * t] * x.x + low_pass[2 * t + 1] * x.y;
        high += low_pass[7 - 2 * t] * x.x - low_pass[6 - 2 * t] * x.y;
    }
    smooth[row + k] = low;
    detail[row + k] = high;
}
