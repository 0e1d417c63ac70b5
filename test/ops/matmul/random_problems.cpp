#include <algorithm>
#include <string>
#include <vector>

#include "test/conformance/generators.h"
#include "test/conformance/random_layouts.h"

namespace opsel::test {
namespace {

using dnn::concat;
using dnn::Dims;
using Name = std::string_view;

struct Types {
  Name a;
  Name b;
  Name out;

  bool is_real() const { return out.find('f') != Name::npos; }
  Name bias(dnn::Random& random) const {
    const bool is_computed_in_f32 = is_real() && out != "f64";
    return is_computed_in_f32 && random.one_in(4) ? random.pick<Name>({"f32", "bf16", "f16"}) : out;
  }
};

Types random_types(dnn::Random& random) {
  const Name half = random.pick<Name>({"bf16", "f16"});
  const Name other = random.pick<Name>({"f64", "f64", "u8", "i16", "i32", "i64", "c64", "c128"});
  return random.pick<Types>({{"f32", "f32", "f32"},
                             {"f32", "f32", "f32"},
                             {half, half, half},
                             {half, half, half},
                             {half, half, "f32"},
                             {"f32", half, "f32"},
                             {random.pick<Name>({"i8", "u8"}), "i8", "i32"},
                             {other, other, other}});
}

std::string random_attributes(const Types& types, dnn::Random& random) {
  std::string text;
  for (const Name factor : {"alpha", "beta"}) {
    if (!random.one_in(4)) continue;
    text += concat(" ", factor, "=", random.pick({0.0, -2.0, 3.0, types.is_real() ? 0.125 : 5.0}));
  }
  if (random.one_in(3) && !types.out.starts_with('c')) {
    const Name any = random.pick<Name>({"relu", "gelu", "gelu_tanh", "silu"});
    text += concat(" activation=", types.is_real() ? any : "relu");
  }
  return text;
}

Name random_order(dnn::Random& random, int odds) { return random.one_in(odds) ? ":t" : ""; }

// Drops leading dimensions and cuts others to 1.
Dims broadcastable(Dims shape, int odds, dnn::Random& random) {
  while (!shape.empty() && random.one_in(odds)) shape.erase(0);
  for (std::int64_t& size : shape) size = random.one_in(4) ? 1 : size;
  return shape;
}

}  // namespace

std::string random_matmul(std::string_view /*op*/, dnn::Random& random) {
  Types types = random_types(random);
  const bool is_batched = random.one_in(3);
  const std::int64_t rows = random_size(random, is_batched ? 20 : 70);
  const bool is_narrow = random.one_in(5);
  const std::int64_t columns = random_size(random, is_narrow ? 8 : is_batched ? 70 : 200);
  const std::int64_t depth = random_size(random, is_narrow ? 8 : is_batched ? 70 : 300);
  Dims batch;
  while (is_batched && batch.size() < 3 && (batch.empty() || random.one_in(2))) {
    batch.push_back(random_size(random, batch.empty() ? 7 : 3));
  }
  Dims a = batch;
  Dims b = broadcastable(batch, 4, random);
  if (random.one_in(4)) std::swap(a, b);
  const bool a_is_vector = a.empty() && random.one_in(12);
  const bool b_is_vector = b.empty() && random.one_in(12);
  Dims out = batch;
  for (Dims* shape : {&a, &out}) {
    if (!a_is_vector) shape->push_back(rows);
  }
  a.push_back(depth);
  b.push_back(depth);
  for (Dims* shape : {&b, &out}) {
    if (!b_is_vector) shape->push_back(columns);
  }

  std::string text =
      concat("matmul a=", types.a, ":", a, a_is_vector ? "" : random_order(random, 4),
             " b=", types.b, ":", b, b_is_vector ? "" : random_order(random, 2));
  if (types.b == "i8" && !a_is_vector && !b_is_vector && random.one_in(2)) {
    types.out = random.pick<Name>({"f32", "bf16", "f16"});
    const std::int64_t scales = random.between(1, 3);
    if (scales != 1) text += concat(" a_scale=f32:", random.pick<std::int64_t>({rows, 1}), "x1");
    if (scales != 2) text += concat(" b_scale=f32:", random.pick<std::int64_t>({columns, 1}));
  }
  if (random.one_in(2)) {
    text += concat(" bias=", types.bias(random), ":",
                   random.one_in(3) ? out : broadcastable(out, 2, random));
  }
  return concat(text, " out=", types.out, random_attributes(types, random));
}

std::string random_segment_matmul(std::string_view op, dnn::Random& random) {
  const Types types = random_types(random);
  const std::int64_t segments = random_size(random, 12);
  const std::int64_t rows = random_size(random, 150);
  const std::int64_t depth = random_size(random, 100);
  const std::int64_t columns = random_size(random, 140);
  std::string text = concat(op, " x=", types.a, ":", Dims{rows, depth}, random_order(random, 6),
                            " ptr=", random.pick<Name>({"i32:", "i64:"}), segments + 1);
  if (random.one_in(2)) {
    // The last offset may fall short of the last row.
    std::vector<std::int64_t> offsets(segments + 1);
    for (std::int64_t& offset : std::span(offsets).subspan(1)) offset = random.between(0, rows);
    std::ranges::sort(offsets);
    text += concat(":v", dnn::join(offsets, ","));
  }
  text += concat(" out=", types.out);
  if (op != "segment_matmul") {
    return concat(text, " grad=", types.b, ":", Dims{rows, columns}, random_order(random, 6));
  }
  text += concat(" w=", types.b, ":", Dims{segments, depth, columns}, random_order(random, 2));
  if (random.one_in(2)) text += concat(" bias=", types.bias(random), ":", Dims{segments, columns});
  return text + random_attributes(types, random);
}

std::string random_grouped_matmul(std::string_view op, dnn::Random& random) {
  const Types types = random_types(random);
  const Name bias = random.one_in(2) ? types.bias(random) : "";
  const int transposed_odds = random.pick({1, 2, 1000});
  std::string text(op);
  for (std::int64_t groups = random.between(1, 5); groups > 0; --groups) {
    const Dims out{random_size(random, 30), random_size(random, 140)};
    const std::int64_t depth = random_size(random, 100);
    text +=
        concat(" a=", types.a, ":", Dims{out[0], depth}, random_order(random, 12), " b=", types.b,
               ":", Dims{depth, out[1]}, random_order(random, transposed_odds), " out=", types.out);
    if (!bias.empty()) text += concat(" bias=", bias, ":", broadcastable(out, 2, random));
  }
  return text + random_attributes(types, random);
}

const Generates kMatmul(random_matmul, {"matmul"},
                        {"matmul a=f32:3x40 b=f32:40x4099:t", "matmul a=f32:2x4100 b=f32:4100x3",
                         "matmul a=f32:64x2x3 b=f32:64x3x2",
                         "matmul a=f32:4099x8 b=f32:8x13 out=f32:4099x13:t"});
const Generates kSegments(random_segment_matmul, {"segment_matmul", "segment_matmul_weight_grad"},
                          {"segment_matmul x=f32:300x24 ptr=i32:151 w=f32:150x24x5:t",
                           "segment_matmul x=f32:64x8 ptr=i32:2:v0,13 w=f32:1x8x4099",
                           "segment_matmul_weight_grad x=f32:300x8 ptr=i32:151 grad=f32:300x5"});
const Generates kGroups(random_grouped_matmul, {"grouped_matmul"},
                        {"grouped_matmul a=f32:3x40 a=f32:2x24 b=f32:40x4099:t b=f32:24x70:t"});

}  // namespace opsel::test
