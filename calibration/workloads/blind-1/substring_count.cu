// Every thread tries all patterns at its positions of the text, and gives up on each at the first mismatch.
__constant__ unsigned char needles[64][32];

extern "C" __global__ void substring_count(unsigned* matches, const unsigned char* __restrict__ text, int n,
                                           int patterns, int length) {
    for (int at = blockIdx.x * blockDim.x + threadIdx.x; at <= n - length; at += gridDim.x * blockDim.x) {
        for (int p = 0; p < patterns; p++) {
            int k = 0;
            while (k < length && text[at + k] == needles[p][k]) k++;
            if (k == length) atomicAdd(&matches[p], 1);
        }
    }
}
