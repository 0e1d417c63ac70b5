#include "dnn/core/random.h"

#include <vector>

#include "dnn/core/element_type.h"
#include "dnn/core/scalar.h"
#include "dnn/core/walk.h"

namespace opsel::dnn {

void fill_uniform(const Layout& layout, void* data, double low, double high, Random& random) {
  // Drawing from a pool of converted values takes a tenth of the time of converting each one.
  constexpr std::int64_t kPoolSize = 4096;
  const Layout distinct = layout.without_broadcast();
  const bool is_small = distinct.elements() <= kPoolSize;
  std::vector<std::complex<double>> pool(std::min(distinct.elements(), kPoolSize));
  for (std::int64_t i = 0; i < std::ssize(pool); ++i) {
    const double real = random.real(low, high);
    const double imaginary = is_complex(layout.dtype) ? random.real(low - high, high - low) / 2 : 0;
    store(layout.dtype, pool.data(), i,
          is_integer(layout.dtype) ? Scalar(to_integer(real)) : std::complex(real, imaginary));
  }
  std::uint64_t drawn = 0;
  visit_dtype(layout.dtype, [&]<class T> {
    const auto* values = reinterpret_cast<const T*>(pool.data());
    for_each_offset(distinct, [&](std::int64_t offset) {
      static_cast<T*>(data)[offset] = values[is_small ? drawn++ : random.bits() % kPoolSize];
    });
  });
}

}  // namespace opsel::dnn
