// Prints, as JSON, this machine's peak arithmetic rates and its read bandwidth by footprint.

#include <omp.h>

#include <algorithm>
#include <cstddef>
#include <cstdio>
#include <vector>

#if defined(__AVX2__)
#include <immintrin.h>
#endif

namespace {

#if defined(__AVX512F__)
constexpr int kVectorBytes = 64;
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32;
#else
constexpr int kVectorBytes = 16;
#endif
constexpr int kLanes = kVectorBytes / sizeof(float);

using Floats = float __attribute__((vector_size(kVectorBytes)));
using Doubles = double __attribute__((vector_size(kVectorBytes)));

// Hides a value from the optimiser, which would otherwise fold or drop the work on it.
template <typename Vector>
Vector Opaque(Vector value) {
  volatile Vector copy = value;
  return copy;
}

// Units a second when every thread does `units` in `work`. A ceiling is the best of the trials.
template <typename Work>
double BestRate(double units, Work work) {
  constexpr int kTrials = 10;
  double best = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    const double start = omp_get_wtime();
#pragma omp parallel
    work();
    best = std::max(best, units * omp_get_max_threads() / (omp_get_wtime() - start));
  }
  return best;
}

template <typename Vector, typename MultiplyAdd>
double PeakRate(int products, MultiplyAdd multiply_add) {
  constexpr int kChains = 14;  // Enough to hide the latency, few enough for 16 registers.
  constexpr int kSteps = 1 << 20;
  return BestRate(2.0 * products * kChains * kSteps, [&] {
    const Vector factor = Opaque(Vector{});
    Vector sums[kChains];
#pragma GCC unroll 14
    for (Vector& sum : sums) sum = Opaque(Vector{});
    for (int step = 0; step < kSteps; ++step) {
#pragma GCC unroll 14
      for (Vector& sum : sums) sum = multiply_add(sum, factor);
    }
#pragma GCC unroll 14
    for (const Vector& sum : sums) Opaque(sum);
  });
}

void PrintPeaks() {
  const auto fused = [](auto sum, auto x) { return sum * x + x; };
  std::printf(R"("f32": %g)", PeakRate<Floats>(kLanes, fused));
  std::printf(R"(, "f64": %g)", PeakRate<Doubles>(kLanes / 2, fused));
#if defined(__AVX512BF16__)
  std::printf(R"(, "bf16": %g)", PeakRate<Floats>(2 * kLanes, [](Floats sum, Floats x) {
                const auto pairs = reinterpret_cast<__m512bh>(x);
                return _mm512_dpbf16_ps(sum, pairs, pairs);
              }));
#endif
#if defined(__AVX2__)
  using Integers = int __attribute__((vector_size(kVectorBytes)));
#if defined(__AVX512VNNI__)
  const double int8 = PeakRate<Integers>(4 * kLanes, [](Integers sum, Integers x) {
    // In assembly because GCC copies each sum to another register around the intrinsic.
    asm("vpdpbusd %1, %1, %0" : "+v"(sum) : "v"(x));
    return sum;
  });
#else
  const double int8 = PeakRate<Integers>(2 * kLanes, [](Integers sum, Integers x) {
    Integers products;
    asm volatile("vpmaddwd %1, %1, %0" : "=v"(products) : "v"(x));
    return sum + products;
  });
#endif
  std::printf(R"(, "i8": %g, "u8": %g)", int8, int8);
#endif
}

double ReadRate(const std::vector<Floats>& memory, size_t bytes) {
  constexpr size_t kStreams = 8;  // One stream alone leaves the prefetchers underused.
  constexpr size_t kBytesPerTrial = size_t{128} << 20;
  const size_t length = bytes / kVectorBytes / omp_get_max_threads() / kStreams;
  const size_t passes = std::max<size_t>(1, kBytesPerTrial / bytes);
  return BestRate(static_cast<double>(passes * kStreams * length * kVectorBytes), [&] {
    const Floats* share = memory.data() + omp_get_thread_num() * kStreams * length;
    Floats sums[kStreams] = {};
    for (size_t pass = 0; pass < passes; ++pass) {
      for (size_t i = 0; i < length; ++i) {
#pragma GCC unroll 8
        for (size_t stream = 0; stream < kStreams; ++stream) {
          sums[stream] += share[stream * length + i];
        }
      }
    }
#pragma GCC unroll 8
    for (const Floats& sum : sums) Opaque(sum);
  });
}

void PrintReadRates() {
  constexpr size_t kSmallest = size_t{64} << 10;
  constexpr size_t kLargest = size_t{256} << 20;
  const std::vector<Floats> memory(kLargest / kVectorBytes, Floats{} + 1);
  for (size_t bytes = kSmallest; bytes <= kLargest; bytes *= 2) {
    std::printf(R"(%s"%zu": %g)", bytes == kSmallest ? "" : ", ", bytes, ReadRate(memory, bytes));
  }
}

}  // namespace

int main() {
  std::printf(R"({"peak": {)");
  PrintPeaks();
  std::printf(R"(}, "read": {)");
  PrintReadRates();
  std::printf("}}\n");
}
