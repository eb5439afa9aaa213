// Samples walks for a graph embedding. Step t of all walks is stored together.
__device__ unsigned next_random(unsigned& state) {
    state = state * 747796405u + 2891336453u;
    unsigned word = ((state >> ((state >> 28) + 4)) ^ state) * 277803737u;
    return (word >> 22) ^ word;
}

extern "C" __global__ void random_walks(int* __restrict__ paths, const int* __restrict__ offsets,
                                        const int* __restrict__ neighbours, const int* __restrict__ starts, int walks,
                                        int length, float restart) {
    int walk = blockIdx.x * blockDim.x + threadIdx.x;
    if (walk >= walks) return;
    unsigned state = walk * 2654435761u + 1;
    int start = starts[walk], v = start;
    for (int t = 0; t < length; t++) {
        int first = offsets[v], degree = offsets[v + 1] - first;
        if (degree == 0 || next_random(state) * 2.3283064e-10f < restart) v = start;
        else v = neighbours[first + next_random(state) % degree];
        paths[t * walks + walk] = v;
    }
}
