// Each vertex lists its higher-numbered neighbours in ascending order, in a row padded to `width`.
// A lane takes an edge (v, u) and counts the neighbours that v and u have in common.
extern "C" __global__ void triangle_count(unsigned* __restrict__ triangles, const int* __restrict__ neighbours,
                                          const int* __restrict__ degrees, int vertices, int width) {
    int v = blockIdx.x * (blockDim.x / 32) + threadIdx.x / 32, lane = threadIdx.x % 32;
    if (v >= vertices) return;
    const int* mine = neighbours + v * width;
    int my_degree = degrees[v];
    unsigned found = 0;
    for (int e = lane; e < my_degree; e += 32) {
        int u = mine[e], their_degree = degrees[u];
        const int* theirs = neighbours + u * width;
        int a = e + 1, b = 0;
        while (a < my_degree && b < their_degree) {
            int x = mine[a], y = theirs[b];
            if (x == y) found++;
            if (x <= y) a++;
            if (y <= x) b++;
        }
    }
    for (int step = 16; step > 0; step /= 2) found += __shfl_down_sync(0xffffffff, found, step);
    if (lane == 0) triangles[v] = found;
}
