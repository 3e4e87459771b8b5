(* Gc.Memprof picks the samples, and stubs.c hands them to the core.

   Memprof's rate is fixed when it starts, and only OCaml code in a domain can start it there. So
   the core's thread merely notes the interval that it wants, and each domain restarts Memprof when
   it sees a change: at a sample, or after a minor collection, whichever comes first. *)

module Memprof = struct
  (* OCaml 5 has its own. In OCaml 4, stopping discards. *)
  let[@warning "-unused-value-declaration"] discard _ = ()

  include Gc.Memprof
end

(* stubs.c indexes its tags by these. *)
type generation = Minor | Major
type frame = int
type block = int

external switch_on : (unit -> unit) -> bool = "heaptap_ocaml_switch_on"
external switch_off : unit -> unit = "heaptap_ocaml_switch_off" [@@noalloc]

(* A session's interval in bytes, or else [idle] or [off]. *)
external wanted_interval : unit -> int = "heaptap_ocaml_wanted_interval" [@@noalloc]
external frame_named : string -> string -> int -> frame = "heaptap_ocaml_frame_named" [@@noalloc]

external report :
  generation -> Memprof.allocation_source -> size:int -> weight:int -> frame array array ->
  block option = "heaptap_ocaml_report"

external report_promotion : block -> unit = "heaptap_ocaml_report_promotion" [@@noalloc]
external report_death : block -> unit = "heaptap_ocaml_report_death" [@@noalloc]
external take_snapshot : string -> bool = "heaptap_ocaml_take_snapshot" [@@noalloc]
external suspend_thread : unit -> unit = "heaptap_ocaml_suspend_thread" [@@noalloc]
external resume_thread : unit -> unit = "heaptap_ocaml_resume_thread" [@@noalloc]
external run_postponed_callbacks : unit -> unit = "heaptap_ocaml_run_postponed_callbacks"

(* A new domain may get the slot of one that has ended, but never its id. *)
external domain_slot : unit -> int = "heaptap_ocaml_domain_slot" [@@noalloc]
external domain_id : unit -> int = "heaptap_ocaml_domain_id" [@@noalloc]
external domains_spawned : unit -> int = "heaptap_ocaml_domains_spawned" [@@noalloc]

let idle = 0
let off = -1
let word = Sys.word_size / 8

(* The mean bytes between looks for a session, while there is none. *)
let idle_interval = 65536

(* One more than stubs.c keeps, so that it can tell when a stack is cut. *)
let stack_depth = 513

(* ---- Stacks ---- *)

(* A return address and its frames, which are several where calls were inlined. *)
type call = { address : int; frames : frame array }

let cache_size = 16384
let new_cache () = Array.make cache_size { address = 0; frames = [||] }
let no_name = "[no debug information]"
let unnamed = [| frame_named no_name "" 0 |]

let frame_of_slot slot =
  let name = Option.value (Printexc.Slot.name slot) ~default:no_name in
  match Printexc.Slot.location slot with
  | Some place -> frame_named name place.Printexc.filename place.Printexc.line_number
  | None -> frame_named name "" 0

let look_up entry =
  match Printexc.backtrace_slots_of_raw_entry entry with
  | Some slots -> Array.map frame_of_slot slots
  | None -> unnamed

(* Threads and domains share the cache with no lock: a race only costs another look-up. *)
let frames_of cache (entry : Printexc.raw_backtrace_entry) =
  let address = (entry :> int) in
  let index = ((address * 0x1e3779b1) lsr 16) land (cache_size - 1) in
  let known = cache.(index) in
  if known.address = address then known.frames
  else begin
    let frames = look_up entry in
    cache.(index) <- { address; frames };
    frames
  end

let stack_of cache callstack =
  let stack = Array.map (frames_of cache) (Printexc.raw_backtrace_entries callstack) in
  let outermost = Array.length stack - 1 in
  (* The code that runs each module in turn has no name, and says nothing. *)
  if outermost > 0 && stack.(outermost) == unnamed then stack.(outermost) <- [||];
  stack

(* ---- Samples ---- *)

(* A custom block's sample is of the memory that it holds outside the heap, which has no header. *)
let size_of { Memprof.size; source; _ } =
  if source = Memprof.Normal || source = Memprof.Marshal then (size + 1) * word else size * word

let report_sample cache step generation allocation =
  let { Memprof.n_samples; source; callstack; _ } = allocation in
  report generation source ~size:(size_of allocation) ~weight:(n_samples * step)
    (stack_of cache callstack)

(* Starts Memprof in this domain, and returns the function that discards the profile. *)
let start_profile interval ~on_change =
  let step = if interval = idle then idle_interval else max interval word in
  let callstack_size, sample =
    if interval = idle then (0, fun _ _ -> None)
    else (stack_depth, report_sample (new_cache ()) step)
  in
  let allocate generation allocation =
    if wanted_interval () = interval then sample generation allocation
    else (on_change interval; None)
  in
  let spawned_before = domains_spawned () in
  let profile =
    Memprof.start ~sampling_rate:(float word /. float step) ~callstack_size
      {
        Memprof.alloc_minor = allocate Minor;
        alloc_major = allocate Major;
        promote = (fun block -> report_promotion block; Some block);
        dealloc_minor = report_death;
        dealloc_major = report_death;
      }
  in
  (* A domain that shares a profile may be in the middle of a sample, and OCaml 5.3 reads a
     discarded profile's settings unchecked. Such a profile is left to go as its blocks die. *)
  fun () -> if domains_spawned () = spawned_before then Memprof.discard profile

(* ---- Following sessions ---- *)

type domain = {
  slot : int;
  id : int;
  mutable interval : int;  (* of the profile that it runs *)
  mutable discard : (unit -> unit) option;  (* None while that profile is its parent's *)
  mutable stops_seen : int;
  mutable is_switching : bool;
}

let domains : domain list Atomic.t = Atomic.make []

(* A domain shares its parent's profile, and when either stops it, it stops for both. *)
let stops = Atomic.make 0

let rec remember domain =
  let before = Atomic.get domains in
  let after = domain :: List.filter (fun other -> other.slot <> domain.slot) before in
  if not (Atomic.compare_and_set domains before after) then remember domain

let unseen action argument =
  suspend_thread ();
  match action argument with
  | result -> resume_thread (); result
  | exception error -> resume_thread (); raise error

let stop_profile domain =
  (try Memprof.stop () with Failure _ -> ());
  Atomic.incr stops;
  (* This makes the domains that shared the profile look. *)
  Gc.minor ();
  (try Option.iter (fun discard -> discard ()) domain.discard with Failure _ -> ());
  domain.discard <- None

let rec this_domain () =
  let id = domain_id () in
  match List.find_opt (fun domain -> domain.id = id) (Atomic.get domains) with
  | Some domain -> domain
  | None ->
      let domain =
        { slot = domain_slot (); id; interval = wanted_interval (); discard = None;
          stops_seen = -1; is_switching = false }
      in
      remember domain;
      follow_after_minor_collection id;
      domain

(* Another domain inherits the finalisers of one that ends. *)
and follow_after_minor_collection id =
  let again () = if domain_id () = id then (follow_after_minor_collection id; follow ()) in
  Gc.finalise_last (fun () -> unseen again ()) (ref ())

and follow () =
  let domain = this_domain () in
  if not domain.is_switching
     && (domain.interval <> wanted_interval () || domain.stops_seen <> Atomic.get stops)
  then begin
    domain.is_switching <- true;
    match switch domain (wanted_interval ()) with
    | () -> domain.is_switching <- false; follow ()
    | exception error -> domain.is_switching <- false; raise error
  end

and switch domain interval =
  if domain.interval <> interval && domain.interval <> off then stop_profile domain;
  domain.interval <- interval;
  domain.stops_seen <- Atomic.get stops;
  if interval <> off then
    try domain.discard <- Some (start_profile interval ~on_change)
    with Failure _ -> () (* The profile that it had still runs. *)

and on_change running_interval =
  let domain = this_domain () in
  if Option.is_none domain.discard && not domain.is_switching then
    domain.interval <- running_interval;
  follow ()

(* ---- The interface ---- *)

let require_memprof () =
  match Memprof.start ~sampling_rate:0. Memprof.null_tracker with
  | profile -> Memprof.stop (); Memprof.discard profile
  | exception Failure _ -> failwith "Heaptap.start: Gc.Memprof is already running; stop it first"

let follow_unseen () = unseen follow ()

let start () =
  if wanted_interval () = off then begin
    (* Another domain may have called [stop] since this one last looked. *)
    follow_unseen ();
    require_memprof ();
    if not (switch_on follow_unseen) then
      failwith "Heaptap.start: this process has 255 heaps already; register fewer"
  end;
  follow_unseen ()

let stop () =
  if wanted_interval () <> off then begin
    (* A domain that has never looked does not know that it runs its parent's profile. *)
    follow_unseen ();
    run_postponed_callbacks ();
    switch_off ();
    follow_unseen ()
  end

(* Memprof postpones the callbacks of blocks that C code allocates, and each must run on the side of
   the suspension where its block was made. *)
let run_to_completion action =
  match action () with
  | result -> run_postponed_callbacks (); result
  | exception error ->
      let backtrace = Printexc.get_raw_backtrace () in
      run_postponed_callbacks ();
      Printexc.raise_with_backtrace error backtrace

let suspend action =
  run_postponed_callbacks ();
  unseen run_to_completion action

let snapshot name =
  if wanted_interval () > idle then begin
    Gc.full_major ();
    run_postponed_callbacks ()
  end;
  take_snapshot name

let () = at_exit run_postponed_callbacks
