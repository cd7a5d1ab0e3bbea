// Everyday C and C++ on objects whose types follow from their addresses. Each type has a pool of
// its own in shared memory, whose pages a timer keeps unmapping, so that page faults fall on all
// kinds of access. It prints a line for each pool: its start, its size and the Pool<N, SIZE, T> of
// it.
//
// usage: known_places [ROUNDS]
#include <sys/mman.h>
#include <sys/time.h>

#include <algorithm>
#include <csignal>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <list>
#include <map>
#include <queue>
#include <set>
#include <unordered_map>
#include <vector>

#define APART __attribute__((noinline))

constexpr size_t pool_size = size_t{4} << 20;
constexpr size_t most_pools = 64;
char* arena;
size_t pools;

template <int N, int Size, class T>
struct Pool {
  T* next;
  T* end;

  APART T* take(size_t count) {
    if (!next) {
      next = reinterpret_cast<T*>(arena + pool_size * pools++);
      end = next + pool_size / Size;
      std::printf("%p %zu Pool<%d, %d,\n", static_cast<void*>(next), pool_size, N, Size);
    }
    if (next + count > end) std::abort();
    return (next += count) - count;
  }
};

template <int N, class T>
Pool<N, sizeof(T), T> pool;

template <class T, int N>
struct From {
  using value_type = T;
  template <class U>
  struct rebind {  // NOLINT(readability-identifier-naming): allocators call it so
    using other = From<U, N>;
  };
  From() = default;
  template <class U>
  From(const From<U, N>&) {}
  T* allocate(size_t count) { return pool<N, T>.take(count); }
  void deallocate(T*, size_t) {}
  bool operator==(const From&) const { return true; }
  bool operator!=(const From&) const { return false; }
};

template <int N, class T>
T* make(size_t count = 1) {
  T* first = pool<N, T>.take(count);
  for (size_t index = 0; index < count; index++) new (first + index) T();
  return first;
}

uint64_t seed = 1;
inline uint32_t roll(uint32_t limit) {
  seed = seed * 6364136223846793005 + 1442695040888963407;
  return (seed >> 33) % limit;
}

constexpr uint32_t count = 3000;

// C's ways: intrusive lists, trees, tagged unions, bitfields, and arrays in and of structs.

struct Link {
  Link* previous;
  Link* next;
};
struct Task {
  int id;
  short priority;
  unsigned running : 1, waiting : 6;
  Link queue;
  long cost[5];
  struct {
    float x, y;
  } places[3];
  char name[11];
};
#define TASK_OF(pointer) ((Task*)((char*)(pointer) - offsetof(Task, queue)))

APART long run_queue(Link* head, unsigned turn) {
  long sum = 0;
  for (Link* at = head->next; at != head; at = at->next) {
    Task* each = TASK_OF(at);
    each->cost[turn % 5] += each->priority;
    each->places[turn++ % 3].y += 1;
    if (!each->running) each->waiting++;
    for (const char* letter = each->name; *letter; letter++) sum += *letter;
  }
  return sum;
}

APART long sweep(Task* tasks, int length) {
  long sum = 0;
  for (int index = 1; index < length; index++) sum += tasks[index].id - tasks[index - 1].cost[2];
  for (Task* each = tasks + length; each-- != tasks;) each->priority ^= 1;
  return sum;
}

struct Tree {
  Tree* left;
  Tree* right;
  unsigned key;
  int hits;
  Task* owner;
};

APART void insert(Tree** at, unsigned key, Task* owner) {
  while (*at) at = key < (*at)->key ? &(*at)->left : &(*at)->right;
  *at = make<1, Tree>();
  (*at)->key = key;
  (*at)->owner = owner;
}

APART int owner_of(Tree* node, unsigned key) {
  while (node && node->key != key) node = key < node->key ? node->left : node->right;
  return node ? node->hits++ + node->owner->id : 0;
}

struct Term {
  enum { number, sum, negation, lookup, total, choice } kind;
  union {
    long value;
    struct {
      Term* first;
      Term* second;
    } both;
    Task* subject;
  };
};

APART long evaluate(const Term* each) {
  switch (each->kind) {
    case Term::number:
      return each->value;
    case Term::sum:
      return evaluate(each->both.first) + evaluate(each->both.second);
    case Term::negation:
      return -evaluate(each->both.first);
    case Term::lookup:
      return each->subject->priority;
    case Term::total:
      return each->subject->cost[1] + each->subject->cost[4];
    case Term::choice:
      return each->both.second->kind ? evaluate(each->both.first) : 7;
  }
  return 0;
}

struct Bucket {
  uint32_t hash;
  uint16_t length;
  void* data;
  double weight;
};
struct Table {
  size_t mask;
  Bucket* buckets;
  long probes[8];
};

APART void* probe(Table* in, uint32_t hash) {
  for (size_t at = hash & in->mask, tries = 0; tries < 8; at = (at + 1) & in->mask, tries++) {
    in->probes[tries]++;
    if (in->buckets[at].hash == hash) return in->buckets[at].data;
    in->buckets[at].weight += in->buckets[at].length;
  }
  return nullptr;
}

APART int priority_of(void* context) {
  Task* each = (Task*)context;
  return each ? each->priority + each->name[3] : 0;
}

// C++'s ways.

struct Vector3 {
  double x, y, z;
  Vector3& operator+=(const Vector3& other) {
    x += other.x, y += other.y, z += other.z;
    return *this;
  }
};
struct Particle {
  Vector3 place;
  Vector3 speed;
  float mass;
  int bounces;
};
using Particles = std::vector<Particle, From<Particle, 2>>;

APART void advance(Particles& particles) {
  for (Particle& each : particles) {
    each.place += each.speed;
    if (each.place.y > each.mass) each.bounces++;
  }
  particles.back().mass += particles[1].mass;
}

APART void shuffle_and_sort(Particles& particles) {
  for (Particle& each : particles) each.mass = static_cast<float>(roll(1000));
  std::sort(particles.begin(), particles.end(),
            [](const Particle& a, const Particle& b) { return a.mass < b.mass; });
}

struct Counted {
  long uses = 0;
};
struct Figure {
  virtual double area() = 0;
  int colour = 1;
};
struct Circle : Figure, Counted {
  double area() override { return ++uses * radius; }
  double radius = 2;
};
struct Box : Figure {
  double area() override { return width * height * colour; }
  float width = 3, height = 4;
};

APART double paint(const std::vector<Figure*, From<Figure*, 3>>& figures) {
  double sum = 0;
  for (Figure* each : figures) sum += each->colour ? each->area() : 0;
  return sum;
}

struct Owned {
  virtual Task* owner() { return task; }
  virtual ~Owned() = default;
  Task* task = nullptr;
};
struct Left : virtual Counted, Owned {
  long left = 0;
};
template <class Derived>
class Weighed {
 public:
  int weight() { return static_cast<Derived*>(this)->grams; }

 private:
  Weighed() = default;
  friend Derived;
};
struct Parcel : Owned, Weighed<Parcel> {
  Task* owner() override { return task + 1; }
  int grams = 0;
};

APART long weigh(Left** lefts, Owned** owned, Weighed<Parcel>** parcels) {
  long sum = 0;
  for (uint32_t at = 0; at < count; at++)
    sum += lefts[at]->uses++ + owned[at]->owner()->priority + parcels[at]->weight();
  return sum;
}

struct Stock {
  long amount;
  int shelf;
  char code[20];
};
using Entry = std::pair<const uint32_t, Stock>;
struct Store {
  std::map<uint32_t, Stock, std::less<>, From<Entry, 4>> sorted;
  std::unordered_map<uint32_t, Stock, std::hash<uint32_t>, std::equal_to<>, From<Entry, 5>> hashed;
  std::list<Stock, From<Stock, 6>> recent;
  std::deque<Stock, From<Stock, 7>> waiting;
  std::set<long, std::less<>, From<long, 8>> seen;

  APART long find(uint32_t key) {
    const auto found = sorted.find(key);
    return (found == sorted.end() ? 0 : found->second.amount++) + hashed[key].shelf +
           seen.count(key);
  }
  APART long total() {
    long sum = waiting[roll(count)].amount;
    for (const auto& [key, stock] : sorted) sum += key + stock.shelf;
    for (const auto& entry : hashed) sum += entry.second.amount;
    for (Stock& stock : recent) sum += stock.code[stock.shelf & 15]++;
    for (const Stock& stock : waiting) sum += stock.shelf;
    return sum;
  }
};

struct Edge {
  uint32_t to;
  float length;
};
struct Town {
  std::vector<Edge, From<Edge, 9>> roads;
  float distance;
  bool settled;
};

APART void find_distances(std::vector<Town, From<Town, 10>>& towns) {
  for (Town& town : towns) town.distance = 1e9, town.settled = false;
  std::priority_queue<std::pair<float, uint32_t>> open;
  towns[0].distance = 0;
  for (open.push({0, 0}); !open.empty();) {
    Town& town = towns[open.top().second];
    open.pop();
    if (town.settled) continue;
    town.settled = true;
    for (const Edge& road : town.roads)
      if (town.distance + road.length < towns[road.to].distance) {
        towns[road.to].distance = town.distance + road.length;
        open.push({-towns[road.to].distance, road.to});
      }
  }
}

Term* grow(int depth, Task* tasks) {
  Term* each = make<11, Term>();
  each->kind = depth ? (roll(4)   ? Term::sum
                        : roll(2) ? Term::negation
                                  : Term::choice)
                     : (roll(2)   ? Term::number
                        : roll(2) ? Term::lookup
                                  : Term::total);
  if (depth) each->both = {grow(depth - 1, tasks), grow(depth - 1, tasks)};
  if (!depth && each->kind != Term::number) each->subject = tasks + roll(count);
  return each;
}

int main(int argc, char** argv) {
  arena = static_cast<char*>(mmap(nullptr, pool_size * most_pools, PROT_READ | PROT_WRITE,
                                  MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  Task* tasks = make<12, Task>(count);
  Link* head = make<13, Link>();
  head->next = head->previous = head;
  Tree* root = nullptr;
  Table* index = make<14, Table>();
  index->mask = 4095;
  index->buckets = make<15, Bucket>(4096);
  Particles particles(count);
  std::vector<Figure*, From<Figure*, 3>> figures;
  Store& store = *make<16, Store>();
  std::vector<Town, From<Town, 10>> towns(count);
  Left** lefts = make<19, Left*>(count);
  Owned** owned = make<20, Owned*>(count);
  Weighed<Parcel>** parcels = make<21, Weighed<Parcel>*>(count);
  for (uint32_t number = 0; number < count; number++) {
    lefts[number] = make<22, Left>();
    parcels[number] = make<23, Parcel>();
    owned[number] = roll(2) ? static_cast<Owned*>(make<23, Parcel>()) : make<22, Left>();
    owned[number]->task = tasks + roll(count - 1);
    Task* each = &tasks[number * 7 % count];
    std::snprintf(each->name, sizeof each->name, "t%u", number);
    each->queue = {head, head->next};
    head->next = head->next->previous = &each->queue;
    insert(&root, roll(count), each);
    index->buckets[number] = {number, 1, each, 0};
    figures.push_back(roll(2) ? static_cast<Figure*>(make<17, Circle>()) : make<18, Box>());
    store.sorted[roll(count)].shelf = 1;
    store.seen.insert(roll(count));
    store.recent.emplace_back();
    store.waiting.emplace_back();
    for (int road = 0; road < 4; road++)
      towns[number].roads.push_back({roll(count), static_cast<float>(roll(99))});
  }
  const Term* formula = grow(12, tasks);

  std::signal(SIGALRM, [](int) { madvise(arena, pool_size * pools, MADV_DONTNEED); });
  const itimerval often{{0, 400}, {0, 400}};
  setitimer(ITIMER_REAL, &often, nullptr);
  double sum = 0;
  for (long round = argc > 1 ? std::strtol(argv[1], nullptr, 10) : 100; round--;) {
    for (int again = 0; again < 4; again++) {
      sum += run_queue(head, round) + sweep(tasks, count) + evaluate(formula) + paint(figures) +
             store.total();
      sum += weigh(lefts, owned, parcels);
      advance(particles);
    }
    for (uint32_t number = 0; number < count / 4; number++)
      sum += owner_of(root, roll(count)) + priority_of(probe(index, roll(4096))) +
             store.find(roll(count));
    shuffle_and_sort(particles);
    find_distances(towns);
  }
  const itimerval never{};
  setitimer(ITIMER_REAL, &never, nullptr);
  return sum == 0.5;
}
