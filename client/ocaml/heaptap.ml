(* Gc.Memprof picks the samples, and stubs.c hands them to the core.

   Memprof's settings are fixed when it starts, and only OCaml code in a domain can start it. So
   the core's thread merely notes the setting that it wants, and each domain restarts Memprof when
   it sees a change: at a sample, or after a minor collection, whichever comes first.

   Memprof puts each sample's stack on the program's heap, a word for each call. Nothing here
   allocates in proportion to a stack, and none is taken deeper than the session keeps. *)

module Memprof = struct
  (* OCaml 5 has its own. In OCaml 4, stopping discards. *)
  let[@warning "-unused-value-declaration"] discard _ = ()

  include Gc.Memprof
end

(* stubs.c indexes its tags by these. *)
type generation = Minor | Major
type frame = int
type block = int

(* A return address and its frames, which are several where calls were inlined. stubs.c reads
   these, and fills the cache. *)
type call = { address : int; frames : frame array; is_named : bool }
[@@warning "-unused-field"]

type namer = { cache : call array; look_up : Printexc.raw_backtrace_entry -> call; depth : int }
[@@warning "-unused-field"]

external switch_on : (unit -> unit) -> bool = "heaptap_ocaml_switch_on"
external switch_off : unit -> unit = "heaptap_ocaml_switch_off" [@@noalloc]

(* A session's depth and interval in one number, or else [idle] or [off]. *)
external wanted_setting : unit -> int = "heaptap_ocaml_wanted_setting" [@@noalloc]
external frame_named : string -> string -> int -> frame = "heaptap_ocaml_frame_named" [@@noalloc]

external report :
  namer -> Printexc.raw_backtrace_entry array -> generation -> Memprof.allocation_source ->
  size:int -> weight:int -> block option = "heaptap_ocaml_report_bytecode" "heaptap_ocaml_report"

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
let depth_of setting = setting lsr 32
let interval_of setting = setting land 0xffff_ffff
let word = Sys.word_size / 8

(* The mean bytes between looks for a session, while there is none. *)
let idle_interval = 65536

(* ---- Stacks ---- *)

let cache_size = 16384 (* a power of two *)
let no_name = "[no debug information]"
let unnamed = [| frame_named no_name "" 0 |]

let frame_of_slot slot =
  let name = Option.value (Printexc.Slot.name slot) ~default:no_name in
  match Printexc.Slot.location slot with
  | Some place -> frame_named name place.Printexc.filename place.Printexc.line_number
  | None -> frame_named name "" 0

let look_up (entry : Printexc.raw_backtrace_entry) =
  let address = (entry :> int) in
  match Printexc.backtrace_slots_of_raw_entry entry with
  | Some slots -> { address; frames = Array.map frame_of_slot slots; is_named = true }
  | None -> { address; frames = unnamed; is_named = false }

let new_namer depth =
  let nothing = { address = 0; frames = [||]; is_named = false } in
  { cache = Array.make cache_size nothing; look_up; depth }

(* A cut shows by one frame too many, and the outermost call may be left out. *)
let calls_needed depth = depth + 2

(* ---- Samples ---- *)

(* A custom block's sample is of the memory that it holds outside the heap, which has no header. *)
let size_of { Memprof.size; source; _ } =
  if source = Memprof.Normal || source = Memprof.Marshal then (size + 1) * word else size * word

let report_sample namer step generation allocation =
  let { Memprof.n_samples; source; callstack; _ } = allocation in
  report namer (Printexc.raw_backtrace_entries callstack) generation source
    ~size:(size_of allocation) ~weight:(n_samples * step)

(* Starts Memprof in this domain, and returns the function that discards the profile. *)
let start_profile setting ~on_change =
  let step = if setting = idle then idle_interval else max (interval_of setting) word in
  let depth = depth_of setting in
  let callstack_size, sample =
    if setting = idle then (0, fun _ _ -> None)
    else (calls_needed depth, report_sample (new_namer depth) step)
  in
  let allocate generation allocation =
    if wanted_setting () = setting then sample generation allocation
    else (on_change setting; None)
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
  mutable setting : int;  (* of the profile that it runs *)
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
        { slot = domain_slot (); id; setting = wanted_setting (); discard = None;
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
     && (domain.setting <> wanted_setting () || domain.stops_seen <> Atomic.get stops)
  then begin
    domain.is_switching <- true;
    match switch domain (wanted_setting ()) with
    | () -> domain.is_switching <- false; follow ()
    | exception error -> domain.is_switching <- false; raise error
  end

and switch domain setting =
  if domain.setting <> setting && domain.setting <> off then stop_profile domain;
  domain.setting <- setting;
  domain.stops_seen <- Atomic.get stops;
  if setting <> off then
    try domain.discard <- Some (start_profile setting ~on_change)
    with Failure _ -> () (* The profile that it had still runs. *)

and on_change running_setting =
  let domain = this_domain () in
  if Option.is_none domain.discard && not domain.is_switching then
    domain.setting <- running_setting;
  follow ()

(* ---- The interface ---- *)

let require_memprof () =
  match Memprof.start ~sampling_rate:0. Memprof.null_tracker with
  | profile -> Memprof.stop (); Memprof.discard profile
  | exception Failure _ -> failwith "Heaptap.start: Gc.Memprof is already running; stop it first"

let follow_unseen () = unseen follow ()

let start () =
  if wanted_setting () = off then begin
    (* Another domain may have called [stop] since this one last looked. *)
    follow_unseen ();
    require_memprof ();
    if not (switch_on follow_unseen) then
      failwith "Heaptap.start: this process has 255 heaps already; register fewer"
  end;
  follow_unseen ()

let stop () =
  if wanted_setting () <> off then begin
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
  if wanted_setting () > idle then begin
    Gc.full_major ();
    run_postponed_callbacks ()
  end;
  take_snapshot name

let () = at_exit run_postponed_callbacks
