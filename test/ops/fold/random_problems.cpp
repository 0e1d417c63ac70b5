#include <algorithm>
#include <string>

#include "test/conformance/generators.h"
#include "test/conformance/random_layouts.h"

namespace opsel::test {
namespace {

using dnn::concat;
using dnn::Dims;
using Name = std::string_view;

bool is_extremum(Name op) { return op.ends_with("max") || op.ends_with("min"); }

Name random_type(Name op, dnn::Random& random) {
  if (!random.one_in(3)) return random.pick<Name>({"f32", "f32", "bf16", "f16", "f64"});
  if (!is_extremum(op) && random.one_in(3)) return random.pick<Name>({"c64", "c128"});
  return random.pick<Name>({"i8", "u8", "i16", "i32", "i64", "bool"});
}

std::string random_output(Name op, Name x, dnn::Random& random) {
  if (is_extremum(op) || !random.one_in(4)) return "";
  if (x.starts_with('c') || random.one_in(8)) return random.pick({" out=c64", " out=c128"});
  const bool is_whole = x.find('f') == Name::npos && op != "mean" && !op.ends_with("exp");
  if (is_whole && !random.one_in(3)) return concat(" out=", random.pick<Name>({x, "i32", "u8"}));
  return concat(" out=", random.pick<Name>({"f32", "f32", "bf16", "f16", "f64"}));
}

// One dimension, anywhere, is often long enough for several tiles.
Dims random_shape(std::int64_t largest, dnn::Random& random) {
  std::int64_t room = random.one_in(25) ? largest : largest / 12;
  Dims shape;
  for (int rank = random.one_in(40) ? 0 : random.pick({1, 2, 2, 2, 3, 3, 4, 6}); rank > 0; --rank) {
    const std::int64_t size = shape.empty() && random.one_in(3)
                                  ? random.between(room / 20, room)
                                  : random_size(random, std::min<std::int64_t>(room, 300));
    shape.insert(static_cast<int>(random.between(0, shape.size())), size);
    room = std::max<std::int64_t>(room / std::max<std::int64_t>(size, 1), 2);
  }
  return shape;
}

std::string random_flag(Name name, dnn::Random& random) {
  return random.one_in(3) ? concat(" ", name, "=true") : "";
}

}  // namespace

std::string random_scan(std::string_view op, dnn::Random& random) {
  const Name x = random_type(op, random);
  const Dims shape = random_shape(6000, random);
  const int rank = std::max(shape.size(), 1);
  std::string text = concat(op, " x=", x, ":", shape, " dim=", random.between(-rank, rank - 1));
  if (is_extremum(op)) return text;
  for (const Name flag : {"exclusive", "reverse"}) text += random_flag(flag, random);
  return text + random_output(op, x, random);
}

std::string random_reduction(std::string_view op, dnn::Random& random) {
  const Name x = random_type(op, random);
  Dims shape = random_shape(40000, random);
  if (is_extremum(op)) std::ranges::replace(shape, 0, 2);
  Dims dims;
  for (int dim = 0; dim < shape.size(); ++dim) {
    if (!random.one_in(2)) continue;
    const auto place = static_cast<int>(random.between(0, dims.size()));
    dims.insert(place, random.one_in(3) ? dim - shape.size() : dim);
  }
  std::string text = concat(op, " x=", x, ":", shape, dims.empty() ? "" : concat(" dim=", dims));
  text += random_flag("keepdim", random);
  return text + random_output(op, x, random);
}

const Generates kScans(random_scan, {"cumsum", "cumprod", "logcumsumexp", "cummax", "cummin"},
                       {"cumsum x=f32:20011 dim=0", "cumprod x=f32:20011 dim=0",
                        "logcumsumexp x=f32:20011 dim=0", "cummax x=f32:20011 dim=0",
                        "cummin x=bf16:20011 dim=0"});
const Generates kReductions(random_reduction, {"sum", "mean", "prod", "logsumexp", "amax", "amin"});

}  // namespace opsel::test
