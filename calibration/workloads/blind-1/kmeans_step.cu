// Lloyd's algorithm. Points are stored one coordinate after another. A row of `sums` ends with the cluster's size.
extern "C" __global__ void clear_sums(float* sums, int count) {
    int k = blockIdx.x * blockDim.x + threadIdx.x;
    if (k < count) sums[k] = 0.0f;
}

extern "C" __global__ void assign_points(int* __restrict__ labels, const float* __restrict__ points,
                                         const float* __restrict__ centres, int n, int dims, int clusters) {
    extern __shared__ float staged[];
    for (int k = threadIdx.x; k < clusters * dims; k += blockDim.x) staged[k] = centres[k];
    __syncthreads();
    int p = blockIdx.x * blockDim.x + threadIdx.x;
    if (p >= n) return;
    float best = 3.4e38f;
    int nearest = 0;
    for (int c = 0; c < clusters; c++) {
        float distance = 0.0f;
        for (int d = 0; d < dims; d++) {
            float delta = points[d * n + p] - staged[c * dims + d];
            distance += delta * delta;
        }
        if (distance < best) {
            best = distance;
            nearest = c;
        }
    }
    labels[p] = nearest;
}

extern "C" __global__ void accumulate_points(float* sums, const float* __restrict__ points,
                                             const int* __restrict__ labels, int n, int dims, int clusters) {
    extern __shared__ float partial[];
    int count = clusters * (dims + 1);
    for (int k = threadIdx.x; k < count; k += blockDim.x) partial[k] = 0.0f;
    __syncthreads();
    for (int p = blockIdx.x * blockDim.x + threadIdx.x; p < n; p += gridDim.x * blockDim.x) {
        float* row = partial + labels[p] * (dims + 1);
        for (int d = 0; d < dims; d++) atomicAdd(&row[d], points[d * n + p]);
        atomicAdd(&row[dims], 1.0f);
    }
    __syncthreads();
    for (int k = threadIdx.x; k < count; k += blockDim.x) atomicAdd(&sums[k], partial[k]);
}

extern "C" __global__ void move_centres(float* next_centres, const float* sums, const float* centres, int dims,
                                        int clusters) {
    int k = blockIdx.x * blockDim.x + threadIdx.x;
    if (k >= clusters * dims) return;
    const float* row = sums + k / dims * (dims + 1);
    next_centres[k] = row[dims] > 0.0f ? row[k % dims] / row[dims] : centres[k];
}
