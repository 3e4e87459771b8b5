(** Reports OCaml's heap to the heaptap profiler, as the heap [ocaml].

    Call {!start} once, early, and compile with [-g]. The program can then be launched by
    [heaptap record], or be named in sessions while it runs, any number of times.

    Any thread and any domain may call any function. *)

val start : unit -> unit
(** From now on, samples allocations whenever a session profiles this process, at that session's
    interval. It covers every thread of the calling domain, and the domains that are spawned
    afterwards. A domain that already runs joins by calling [start] itself; otherwise a second call
    does nothing.

    It holds [Gc.Memprof] until {!stop}, between sessions too, and starts one system thread, which
    runs no OCaml code.

    @raise Failure if [Gc.Memprof] is already running, which it leaves as it is, or if the process
    has no room for another heap. *)

val stop : unit -> unit
(** Stops sampling in all domains, and gives up [Gc.Memprof]: at once in the calling domain, and in
    others when they next run. Blocks that were live count as freed, since their deaths can no
    longer be seen. It does nothing unless {!start} was called, which may be called again. *)

val suspend : (unit -> 'a) -> 'a
(** [suspend f] is [f ()], during which sessions see none of this thread's allocations, in any heap.
    Deaths and promotions are still reported. Calls nest. *)

val snapshot : string -> bool
(** [snapshot name] runs a full collection, so that garbage does not count as live, and then takes a
    snapshot of every heap, which reports read as [FILE@name]. The name is cut at 63 bytes. Returns
    whether a session took it. It collects only if a session profiles the heap [ocaml]. *)
