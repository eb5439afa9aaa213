// Sorts each row in ascending order and reports where each value came from; one block per row.
extern "C" __global__ void bitonic_rows(float* sorted, int* order, const float* scores, int length, int padded) {
    extern __shared__ float keys[];
    int* origin = (int*)(keys + padded);
    size_t base = (size_t)blockIdx.x * length;
    for (int k = threadIdx.x; k < padded; k += blockDim.x) {
        keys[k] = k < length ? scores[base + k] : 3.4e38f;
        origin[k] = k;
    }
    __syncthreads();

    for (int run = 2; run <= padded; run *= 2) {
        for (int stride = run / 2; stride > 0; stride /= 2) {
            for (int pair = threadIdx.x; pair < padded / 2; pair += blockDim.x) {
                int low = 2 * pair - (pair & (stride - 1)), high = low + stride;
                bool ascending = (low & run) == 0;
                float a = keys[low], b = keys[high];
                if ((a > b) == ascending) {
                    keys[low] = b;
                    keys[high] = a;
                    int moved = origin[low];
                    origin[low] = origin[high];
                    origin[high] = moved;
                }
            }
            __syncthreads();
        }
    }
    for (int k = threadIdx.x; k < length; k += blockDim.x) {
        sorted[base + k] = keys[k];
        order[base + k] = origin[k];
    }
}
