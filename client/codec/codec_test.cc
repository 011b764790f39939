#include <random>
#include <set>

#include "client/codec/checksum.h"
#include "client/codec/erasure_code.h"
#include "client/codec/page_cipher.h"
#include "client/codec/piece_search.h"
#include "common/arch/nh_sums.h"
#include "common/base/bitmap.h"
#include "tests/catch.h"

namespace farheap::client {
namespace {

using Page = std::array<std::byte, kPageSize>;

Page RandomPage(uint32_t seed) {
  std::mt19937 random(seed);
  Page page;
  for (std::byte& byte : page) byte = static_cast<std::byte>(random());
  return page;
}

TEST_CASE("a redundancy is none, copies=N or K+M, within sixteen pieces") {
  for (const char* text : {"none", "copies=2", "copies=16", "4+2", "15+1"}) {
    CHECK(Redundancy::Parse(text)->ToString() == text);
  }
  CHECK(Redundancy::Parse("copies=1")->ToString() == "none");
  CHECK(Redundancy::Parse("1+2")->ToString() == "copies=3");
  for (const char* text : {"", "2", "copies=", "copies=0", "copies=-1", "copies=17", "4+0", "0+2", "4+",
                           "4+2+1", "12+5", "99999999999999999999+1"}) {
    CAPTURE(text);
    CHECK_FALSE(Redundancy::Parse(text));
  }
}

TEST_CASE("any K pieces give the page back") {
  const Redundancy redundancy =
      *Redundancy::Parse(GENERATE("2+1", "3+2", "4+2", "6+6", "2+14", "14+2", "15+1"));
  CAPTURE(redundancy.ToString());
  ErasureCode coder(redundancy);
  const size_t bytes = coder.piece_bytes();
  const Page page = RandomPage(1);
  std::vector<std::byte> pieces(redundancy.pieces() * bytes);
  coder.Encode(page, pieces.data(), bytes);
  for (uint32_t set = 0; set < 1U << redundancy.pieces(); ++set) {
    if (static_cast<size_t>(std::popcount(set)) != redundancy.data) continue;
    std::vector<std::byte> read;
    ForEachBit(set,
               [&](size_t i) { read.insert(read.end(), &pieces[i * bytes], &pieces[i * bytes] + bytes); });
    Page decoded{};
    coder.Decode(set, read.data(), bytes, decoded);
    REQUIRE((decoded == page));
  }
}

TEST_CASE("the search tries every set of pieces, and soon leaves out any one piece") {
  constexpr PieceSet kAmong = 0b1011'0110'0001;
  std::vector<PieceSet> tried;
  for (PieceSearch search(kAmong, 4); search.current() != 0; search.Advance()) {
    tried.push_back(search.current());
    REQUIRE(std::popcount(tried.back()) == 4);
    REQUIRE((tried.back() & ~kAmong) == 0);
  }
  CHECK(std::set(tried.begin(), tried.end()).size() == 15);
  ForEachBit(kAmong, [&](size_t bad) {
    CHECK(std::any_of(tried.begin(), tried.begin() + 6, [&](PieceSet set) { return (set >> bad & 1) == 0; }));
  });
}

TEST_CASE("every flipped bit changes the checksum, and no two stores agree on it") {
  const Checksum checksum;
  Page page = RandomPage(2);
  std::set<Digest> seen = {checksum(page), Checksum()(page)};
  for (size_t bit = 0; bit < kPageSize * 8; ++bit) {
    page[bit / 8] ^= std::byte{1} << bit % 8;
    seen.insert(checksum(page));
    page[bit / 8] ^= std::byte{1} << bit % 8;
  }
  CHECK(seen.size() == kPageSize * 8 + 2);
}

TEST_CASE("the checksum is four sums of NH, and then two of multiply-shift") {
  Checksum::Key key{};
  for (uint32_t i = 0; i < key.offsets.size(); ++i) key.offsets[i] = (i + 1) * 0x9e3779b9;
  __uint128_t factor = 1;
  for (auto& mixer : key.mixers) {
    for (__uint128_t& word : mixer) word = factor *= 0xbf58476d1ce4e5b9;
  }
  Page page;
  for (size_t i = 0; i < kPageSize; ++i) page[i] = static_cast<std::byte>(i * i / 7);
  // From the formulas in docs/internals/correctness.md, with integers of any size.
  CHECK(Checksum(key)(page) == Digest{0x58d56d24dd6a076c, 0x5ea188452e04974c});
  CHECK(PortableNhSums(page, key.offsets.data()) == NhSumsOf(page, key.offsets.data()));
}

TEST_CASE("a sealed page opens only unchanged, with its own seal and under its own key") {
  const auto cipher = GENERATE(PageCipher::Cipher::kAesOcb, PageCipher::Cipher::kChaChaPoly);
  auto sealer = PageCipher::Create(cipher);
  const Page page = RandomPage(3);
  Page first;
  Page second;
  Seal seal = sealer->NewSeal();
  Seal other = sealer->NewSeal();
  sealer->Encrypt(page, first, seal, 0);
  sealer->Encrypt(page, second, other, 0);
  CHECK((first != page && first != second));
  Page plain;
  CHECK_FALSE(sealer->Decrypt(second, plain, seal, 0));
  for (const size_t byte : {0, 100, 4095}) {
    second = first;
    second[byte] ^= std::byte{1};
    CHECK_FALSE(sealer->Decrypt(second, plain, seal, 0));
  }
  CHECK_FALSE(PageCipher::Create(cipher)->Decrypt(first, plain, seal, 0));
  REQUIRE(sealer->Decrypt(first, first, seal, Workers::kMost - 1));
  CHECK((first == page));
}

TEST_CASE("pages that were sealed under earlier keys still open") {
  auto sealer = PageCipher::Create(GENERATE(PageCipher::Cipher::kAesOcb, PageCipher::Cipher::kChaChaPoly), 3);
  std::vector<Page> sealed(100);
  std::vector<Seal> seals;
  for (size_t i = 0; i < sealed.size(); ++i)
    sealer->Encrypt(RandomPage(i), sealed[i], seals.emplace_back(sealer->NewSeal()), i % 2);
  for (size_t step = 0; step < sealed.size(); ++step) {
    const size_t i = step * 37 % sealed.size();
    REQUIRE(sealer->Decrypt(sealed[i], sealed[i], seals[i], step % 3));
    CHECK((sealed[i] == RandomPage(i)));
  }
}

TEST_CASE("a bitmap hands out the lowest run that is free") {
  constexpr size_t kSize = 256;
  Bitmap bitmap(kSize);
  std::vector<bool> taken(kSize);
  std::vector<std::pair<uint32_t, size_t>> runs;
  std::mt19937 random(4);
  for (int step = 0; step < 5000; ++step) {
    if (!runs.empty() && random() % 2 == 0) {
      std::swap(runs[random() % runs.size()], runs.back());
      bitmap.GiveRun(runs.back().first, runs.back().second);
      std::fill_n(taken.begin() + runs.back().first, runs.back().second, false);
      runs.pop_back();
      continue;
    }
    const size_t count = 1 + random() % (random() % 2 == 0 ? 150 : 3);
    std::optional<uint32_t> expected;
    for (uint32_t first = 0; first < kSize && !expected; ++first) {
      if ((first % 64 + count <= 64 || first % 64 == 0) && first + count <= kSize &&
          std::count(taken.begin() + first, taken.begin() + first + count, true) == 0) {
        expected = first;
      }
    }
    REQUIRE((count == 1 && expected ? bitmap.Take() : bitmap.TakeRun(count, 0)) == expected);
    if (!expected) continue;
    std::fill_n(taken.begin() + *expected, count, true);
    runs.emplace_back(*expected, count);
  }
}

TEST_CASE("a large bitmap hands out its lowest free number, however it became free") {
  Bitmap bitmap(64 * 200);
  for (size_t round = 0; round < 3; ++round) {
    while (bitmap.free() > 0) bitmap.Take();
    bitmap.Give(12799);
    bitmap.GiveRun(8192, 66);
    bitmap.Give(5);
    CHECK(bitmap.Take() == 5);
    for (uint32_t number = 8192; number < 8192 + 66; ++number) CHECK(bitmap.Take() == number);
    CHECK(bitmap.Take() == 12799);
  }
}

}  // namespace
}  // namespace farheap::client
