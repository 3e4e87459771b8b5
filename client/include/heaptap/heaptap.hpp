// heaptap for C++17: a memory resource and an allocator that report what another hands out, and a
// scoped tag. It is only this header, on top of <heaptap/heaptap.h>.
//
//     static const heaptap::heap requests("shop.requests");
//
//     heaptap::memory_resource profiled(requests, &pool);
//     std::pmr::vector<int> numbers(&profiled);
//     std::vector<int, heaptap::allocator<int>> others(requests);
//
// With HEAPTAP_DISABLE they only pass calls on, and no library is needed.
#ifndef HEAPTAP_HEAPTAP_HPP
#define HEAPTAP_HEAPTAP_HPP

#include <cstddef>
#include <cstdint>
#include <memory>
#include <memory_resource>
#include <type_traits>
#include <utility>

#include <heaptap/heaptap.h>

// A function that reports leaves its own frame out of the stack, and so must have one.
#ifdef HEAPTAP_DISABLE
#define HEAPTAP_REPORTER
#else
#define HEAPTAP_REPORTER __attribute__((noinline))
#endif

namespace heaptap
{

// A heap lasts as long as the process, which can have 255. So make each once, and copy it.
class heap
{
  public:
    explicit heap(const char *name) noexcept
        : id_(AHeapProfile_registerHeap(AHeapInfo_create(name)))
    {
    }

    // One that the C API made, such as an exact heap.
    explicit heap(std::uint32_t id) noexcept : id_(id) {}

    [[nodiscard]] std::uint32_t id() const noexcept
    {
        return id_;
    }

  private:
    std::uint32_t id_;
};

namespace detail
{

inline void report(heap owner, const void *block, std::size_t size, const void *caller) noexcept
{
    heaptap_details details{};

    details.caller = caller;
    heaptap_report(owner.id(), reinterpret_cast<std::uintptr_t>(block), size, &details);
}

inline void report_free(heap owner, const void *block) noexcept
{
    AHeapProfile_reportFree(owner.id(), reinterpret_cast<std::uintptr_t>(block));
}

} // namespace detail

// `upstream` must outlive it.
class memory_resource : public std::pmr::memory_resource
{
  public:
    explicit memory_resource(
        heap owner, std::pmr::memory_resource *upstream = std::pmr::get_default_resource()) noexcept
        : heap_(owner), upstream_(upstream)
    {
    }

    [[nodiscard]] std::pmr::memory_resource *upstream_resource() const noexcept
    {
        return upstream_;
    }

  private:
    HEAPTAP_REPORTER void *do_allocate(std::size_t size, std::size_t alignment) override
    {
        void *block = upstream_->allocate(size, alignment);

        // An empty block may have the address of the next.
        if (size != 0)
            detail::report(heap_, block, size, __builtin_return_address(0));
        return block;
    }

    void do_deallocate(void *block, std::size_t size, std::size_t alignment) override
    {
        if (size != 0)
            detail::report_free(heap_, block);
        upstream_->deallocate(block, size, alignment);
    }

    [[nodiscard]] bool do_is_equal(const std::pmr::memory_resource &other) const noexcept override
    {
        return this == &other;
    }

    heap heap_;
    std::pmr::memory_resource *upstream_;
};

// `Upstream` must have plain pointers. It constructs the elements too, and decides what happens
// when a container is copied, moved or swapped.
template <class T, class Upstream = std::allocator<T>> class allocator
{
    using traits = std::allocator_traits<Upstream>;

  public:
    using value_type = T;
    using propagate_on_container_copy_assignment =
        typename traits::propagate_on_container_copy_assignment;
    using propagate_on_container_move_assignment =
        typename traits::propagate_on_container_move_assignment;

    // Two that wrap std::allocator still differ if their heaps do.
    using propagate_on_container_swap =
        std::bool_constant<traits::propagate_on_container_swap::value ||
                           traits::is_always_equal::value>;

    template <class U> struct rebind {
        using other = allocator<U, typename traits::template rebind_alloc<U>>;
    };

    allocator(heap owner, const Upstream &upstream = Upstream()) noexcept
        : heap_(owner), upstream_(upstream)
    {
    }

    template <class U, class Other>
    allocator(const allocator<U, Other> &other) noexcept
        : heap_(other.owner()), upstream_(other.upstream())
    {
    }

    [[nodiscard]] HEAPTAP_REPORTER T *allocate(std::size_t count)
    {
        T *block = traits::allocate(upstream_, count);

        if (count != 0)
            detail::report(heap_, block, count * sizeof(T), __builtin_return_address(0));
        return block;
    }

    void deallocate(T *block, std::size_t count) noexcept
    {
        if (count != 0)
            detail::report_free(heap_, block);
        traits::deallocate(upstream_, block, count);
    }

    template <class U, class... Arguments> void construct(U *place, Arguments &&...arguments)
    {
        traits::construct(upstream_, place, std::forward<Arguments>(arguments)...);
    }

    template <class U> void destroy(U *place)
    {
        traits::destroy(upstream_, place);
    }

    [[nodiscard]] std::size_t max_size() const noexcept
    {
        return traits::max_size(upstream_);
    }

    [[nodiscard]] allocator select_on_container_copy_construction() const
    {
        return {heap_, traits::select_on_container_copy_construction(upstream_)};
    }

    [[nodiscard]] heap owner() const noexcept
    {
        return heap_;
    }
    [[nodiscard]] const Upstream &upstream() const noexcept
    {
        return upstream_;
    }

    template <class U, class Other> bool operator==(const allocator<U, Other> &other) const noexcept
    {
        return heap_.id() == other.owner().id() && upstream_ == other.upstream();
    }

    template <class U, class Other> bool operator!=(const allocator<U, Other> &other) const noexcept
    {
        return !(*this == other);
    }

  private:
    heap heap_;
    Upstream upstream_;
};

// Tags what this thread allocates, in every heap, until it is destroyed. So it must not live across
// a coroutine's suspension.
class scoped_tag
{
  public:
    explicit scoped_tag(const char *name) noexcept : scoped_tag(heaptap_tag_named(name)) {}
    explicit scoped_tag(heaptap_tag tag) noexcept : outer_(heaptap_set_tag(tag)) {}
    ~scoped_tag()
    {
        heaptap_set_tag(outer_);
    }

    scoped_tag(const scoped_tag &) = delete;
    scoped_tag &operator=(const scoped_tag &) = delete;

  private:
    heaptap_tag outer_;
};

} // namespace heaptap

#undef HEAPTAP_REPORTER

#endif
