// Recursive filter in transposed direct form II. A section's coefficients are b0, b1, b2, a1 and a2.
__constant__ float sections[SECTIONS][5];

extern "C" __global__ void biquad_cascade(float* __restrict__ filtered, const float* __restrict__ signal, int channels,
                                          int samples) {
    int channel = blockIdx.x * blockDim.x + threadIdx.x;
    if (channel >= channels) return;
    float z1[SECTIONS] = {}, z2[SECTIONS] = {};
    for (int t = 0; t < samples; t++) {
        float x = signal[t * channels + channel];
#pragma unroll
        for (int s = 0; s < SECTIONS; s++) {
            float y = sections[s][0] * x + z1[s];
            z1[s] = sections[s][1] * x - sections[s][3] * y + z2[s];
            z2[s] = sections[s][2] * x - sections[s][4] * y;
            x = y;
        }
        filtered[t * channels + channel] = x;
    }
}
