// Collectives over MPI, in the host's memory. Both families of its binary interface are known: Open MPI's, whose
// handles are addresses, and MPICH's, whose handles are numbers. Either fits a register.
#include "collectives/Engine.h"
#include "collectives/SharedLibrary.h"
#include "core/Numbers.h"
#include "runtime/Registry.h"

#include <fmt/core.h>

#include <climits>
#include <future>
#include <numeric>
#include <utility>

namespace tile::collectives {
namespace {

using Handle = uintptr_t;

class Mpi {
public:
  static const Mpi &get() {
    static const auto *mpi = new Mpi;
    return *mpi;
  }

  template <typename... Parameters> void operator()(const char *symbol, Parameters... arguments) const {
    if (int status = library.call(symbol, arguments...)) {
      std::array<char, 1024> text{};
      int length = 0;
      library.call("MPI_Error_string", status, text.data(), &length);
      throw Error(fmt::format("{} failed: {}", symbol, text.data()));
    }
  }

  int ask(const char *symbol, auto... arguments) const {
    int answer = 0;
    (*this)(symbol, arguments..., &answer);
    return answer;
  }

  /// A communicator whose failures come back to us, rather than ending the process.
  Handle split(Handle parent, int colour, int key) const {
    Handle made = 0;
    (*this)("MPI_Comm_split", parent, colour, key, &made);
    (*this)("MPI_Comm_set_errhandler", made, constant("ompi_mpi_errors_return", 0x54000001));
    return made;
  }

  Handle typeOf(DType type) const {
    return type == f32   ? constant("ompi_mpi_float", 0x4c00040a)
           : type == i32 ? constant("ompi_mpi_int32_t", 0x4c000439)
                         : constant("ompi_mpi_int64_t", 0x4c00083a);
  }

private:
  static constexpr std::array kFiles{"libmpi.so.40", "libmpi.so.12", "libmpich.so.12", "libmpi.40.dylib",
                                     "libmpi.12.dylib"};
  static constexpr int kThreadSerialized = 2;

  SharedLibrary library{"MPI", "TILE_MPI_LIBRARY", kFiles};
  bool isOpenMpi = library.find("ompi_mpi_comm_world") != nullptr;

  Handle constant(const char *openMpi, Handle mpich) const {
    // A program that links Open MPI may have moved the object into itself.
    return isOpenMpi ? reinterpret_cast<Handle>(dlsym(RTLD_DEFAULT, openMpi)) : mpich;
  }

  Mpi() {
    if (!ask("MPI_Initialized")) {
      ask("MPI_Init_thread", static_cast<int *>(nullptr), static_cast<char ***>(nullptr), kThreadSerialized);
      // After a failure the other ranks may be waiting for this one, and the launcher should end them.
#ifdef __GLIBC__
      on_exit([](int status, void *) { status == 0 ? finalize() : void(); }, nullptr);
#else
      std::atexit(finalize);
#endif
    }
    allowsThreads = ask("MPI_Query_thread") >= kThreadSerialized;
  }

  static void finalize() {
    if (int isOver = 1; get().library.call("MPI_Finalized", &isOver) == 0 && !isOver)
      get().library.call("MPI_Finalize");
  }

public:
  const Handle world = constant("ompi_mpi_comm_world", 0x44000000), bytes = constant("ompi_mpi_byte", 0x4c00010d),
               sum = constant("ompi_mpi_op_sum", 0x58000003), inPlace = isOpenMpi ? 1 : UINTPTR_MAX;
  bool allowsThreads = false;
};

/// An array's own memory where the host can reach that, and otherwise a copy.
class OnHost {
public:
  OnHost(const Array &array, bool isRead)
      : array(array), isShared(runtime::backendOf(array.device()).sharesHostMemory()) {
    if (isShared)
      array.device().synchronize();
    else
      copy = isRead ? array.to_bytes() : std::vector<std::byte>(array.size_bytes());
  }
  void *data() { return isShared ? array.data() : copy.data(); }
  void writeBack() const {
    if (!isShared)
      array.copy_from_bytes(copy);
  }

private:
  Array array;
  bool isShared;
  std::vector<std::byte> copy;
};

class MpiEngine final : public Engine {
public:
  MpiEngine(Device device, Handle communicator)
      : Engine(device, Mpi::get().ask("MPI_Comm_rank", communicator), Mpi::get().ask("MPI_Comm_size", communicator)),
        communicator(communicator) {}

  ~MpiEngine() override {
    try {
      if (!mpi.ask("MPI_Finalized"))
        mpi("MPI_Comm_free", &communicator);
    } catch (const Error &) { // NOLINT(bugprone-empty-catch): there is no one to tell.
    }
  }

  std::vector<std::byte> gatherOnHost(std::span<const std::byte> own) override {
    std::vector<std::byte> all(own.size() * size);
    auto count = static_cast<int>(own.size());
    mpi("MPI_Allgather", own.data(), count, mpi.bytes, all.data(), count, mpi.bytes, communicator);
    return all;
  }

  std::unique_ptr<Engine> split(int colour, int key, int) override {
    return std::make_unique<MpiEngine>(device, mpi.split(communicator, colour, key));
  }

  DType sumTypeOf(DType type) const override { return is_float(type) ? f32 : type; }
  size_t mostBytes() const override { return INT_MAX; }

  void allReduce(const Array &sums, const Stream &) override {
    OnHost memory(sums, /*isRead=*/true);
    reduce(memory, sums);
    memory.writeBack();
  }

  void reduceScatter(const Array &parts, const Array &out, const Stream &) override {
    OnHost from(parts, /*isRead=*/true), to(out, /*isRead=*/false);
    if (out.size() > 0)
      mpi("MPI_Reduce_scatter_block", from.data(), to.data(), static_cast<int>(out.size()), mpi.typeOf(out.dtype()),
          mpi.sum, communicator);
    to.writeBack();
  }

  void allGather(const Array &own, const Array &out, const Stream &) override {
    OnHost from(own, /*isRead=*/true), to(out, /*isRead=*/false);
    if (auto count = static_cast<int>(own.size_bytes()))
      mpi("MPI_Allgather", from.data(), count, mpi.bytes, to.data(), count, mpi.bytes, communicator);
    to.writeBack();
  }

  void allToAll(const Array &x, std::span<const size_t> sentBytes, const Array &out,
                std::span<const size_t> receivedBytes, const Stream &) override {
    OnHost from(x, /*isRead=*/true), to(out, /*isRead=*/false);
    std::vector<int> sent(sentBytes.begin(), sentBytes.end()), received(receivedBytes.begin(), receivedBytes.end());
    std::vector<int> sentAt(size), receivedAt(size);
    std::exclusive_scan(sent.begin(), sent.end(), sentAt.begin(), 0);
    std::exclusive_scan(received.begin(), received.end(), receivedAt.begin(), 0);
    // MPICH refuses two buffers at one address, even empty ones.
    std::array<char, 2> nothing{};
    mpi("MPI_Alltoallv", x.size() ? from.data() : &nothing[0], sent.data(), sentAt.data(), mpi.bytes,
        out.size() ? to.data() : &nothing[1], received.data(), receivedAt.data(), mpi.bytes, communicator);
    to.writeBack();
  }

  // MPI moves data only while a thread is inside it, so a non-blocking call would overlap nothing.
  void allReduceBeside(const Array &sums, const Stream &) override {
    auto memory = std::make_shared<OnHost>(sums, /*isRead=*/true);
    pending.push_back(memory);
    running = std::async(mpi.allowsThreads ? std::launch::async : std::launch::deferred,
                         [this, memory, sums, earlier = std::move(running)]() mutable {
                           if (earlier.valid())
                             earlier.get();
                           reduce(*memory, sums);
                         });
  }

  void join(const Stream &) override {
    auto finished = std::exchange(pending, {});
    if (running.valid())
      running.get();
    for (const auto &memory : finished)
      memory->writeBack();
  }

private:
  void reduce(OnHost &memory, const Array &sums) const {
    if (sums.size() > 0)
      mpi("MPI_Allreduce", mpi.inPlace, memory.data(), static_cast<int>(sums.size()), mpi.typeOf(sums.dtype()), mpi.sum,
          communicator);
  }

  const Mpi &mpi = Mpi::get();
  Handle communicator;
  std::vector<std::shared_ptr<OnHost>> pending;
  std::future<void> running;
};

int launchedRanks() {
  for (const char *variable : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "WORLD_SIZE", "SLURM_STEP_NUM_TASKS"})
    if (const char *text = std::getenv(variable))
      return core::parseNumber<int>(text).value_or(1);
  return 1;
}

} // namespace

bool isOneOfMany() { return launchedRanks() > 1; }

std::unique_ptr<Engine> openMpi(Device device) {
  const Mpi &mpi = Mpi::get();
  auto engine = std::make_unique<MpiEngine>(device, mpi.split(mpi.world, 0, mpi.ask("MPI_Comm_rank", mpi.world)));
  // Each would otherwise take itself for the whole, and give a wrong sum.
  if (engine->size == 1 && isOneOfMany())
    throw Error(fmt::format(
        "the launcher started {} ranks, but the MPI library sees one; set TILE_MPI_LIBRARY to the library that belongs "
        "to that launcher, or if it is not one of MPI's, use Communicator::nccl(device, id, rank, size)",
        launchedRanks()));
  return engine;
}

} // namespace tile::collectives
