// Particles (x, y, vx, vy) move on a periodic grid, and are coupled to its four nearest nodes (cloud in cell).
struct Cloud {
    int node[4];
    float weight[4];
};

__device__ Cloud cloud_at(float x, float y, int side) {
    int x0 = min(max((int)x, 0), side - 1), y0 = min(max((int)y, 0), side - 1);
    int x1 = x0 + 1 == side ? 0 : x0 + 1, y1 = y0 + 1 == side ? 0 : y0 + 1;
    float fx = x - x0, fy = y - y0;
    return {{y0 * side + x0, y0 * side + x1, y1 * side + x0, y1 * side + x1},
            {(1 - fx) * (1 - fy), fx * (1 - fy), (1 - fx) * fy, fx * fy}};
}

__device__ float wrap(float x, int side) { return x < 0 ? x + side : x >= side ? x - side : x; }

extern "C" __global__ void clear_charge(float* charge, int nodes) {
    int node = blockIdx.x * blockDim.x + threadIdx.x;
    if (node < nodes) charge[node] = 0.0f;
}

extern "C" __global__ void push_particles(float4* __restrict__ next_state, const float4* __restrict__ state,
                                          const float2* __restrict__ field, int particles, int side, float dt) {
    int p = blockIdx.x * blockDim.x + threadIdx.x;
    if (p >= particles) return;
    float4 s = state[p];
    Cloud cloud = cloud_at(s.x, s.y, side);
    for (int k = 0; k < 4; k++) {
        float2 e = field[cloud.node[k]];
        s.z += dt * cloud.weight[k] * e.x;
        s.w += dt * cloud.weight[k] * e.y;
    }
    next_state[p] = make_float4(wrap(s.x + dt * s.z, side), wrap(s.y + dt * s.w, side), s.z, s.w);
}

extern "C" __global__ void deposit_charge(float* charge, const float4* __restrict__ state, int particles, int side) {
    int p = blockIdx.x * blockDim.x + threadIdx.x;
    if (p >= particles) return;
    float4 s = state[p];
    Cloud cloud = cloud_at(s.x, s.y, side);
    for (int k = 0; k < 4; k++) atomicAdd(&charge[cloud.node[k]], cloud.weight[k]);
}
