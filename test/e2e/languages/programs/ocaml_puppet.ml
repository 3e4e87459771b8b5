(* Obeys the orders in [obey], one a line, and answers each with a line. *)

let kept = ref []
let keep value = kept := Obj.repr value :: !kept
let drop value = ignore (Sys.opaque_identity value)

(* Three words each. *)
let[@inline never] short_lived count =
  for i = 1 to count do
    drop (i, i)
  done

(* Three words each. *)
let[@inline never] long_lived count =
  let list = ref [] in
  for i = 1 to count do
    list := i :: !list
  done;
  !list

(* 1,001 words each, which is too large for the minor heap. *)
let[@inline never] large count =
  for _ = 1 to count do
    drop (Array.make 1000 0)
  done

(* 80,000 bytes outside the heap. *)
let[@inline never] bigarray () =
  Sys.opaque_identity (Bigarray.Array1.create Bigarray.float64 Bigarray.c_layout 10_000)

let[@inline never] unmarshal text : int list = Sys.opaque_identity (Marshal.from_string text 0)

(* C code allocates this, so its callback is postponed. Eight words. *)
let[@inline never] from_c () = drop (Bytes.create 50)

let[@inline always] inner i = drop (i, i) (* inner *)
let[@inline never] outer i = inner i; drop 0 (* outer *)

let[@inline never] rec deep depth count =
  if depth = 0 then short_lived count else deep (depth - 1) count;
  drop 0

let[@inline never] mixed rounds =
  for _ = 1 to rounds do
    short_lived 1000;
    drop (long_lived 300);
    large 1
  done

let counted action =
  let minor, promoted, major = Gc.counters () in
  action ();
  let minor', promoted', major' = Gc.counters () in
  let bytes words = 8 * int_of_float words in
  Printf.printf "%d %d " (bytes (minor' -. minor)) (bytes (major' -. major -. promoted' +. promoted))

(* Runs [action] at [count] depths, so that each run has stacks of its own. *)
let[@inline never] rec batch count action =
  if count > 0 then begin
    action ();
    batch (count - 1) action;
    drop 0
  end

let in_threads action = List.init 4 (fun _ -> Thread.create action ()) |> List.iter Thread.join

let in_child action =
  match Unix.fork () with
  | 0 -> action (); exit 0
  | child -> assert (snd (Unix.waitpid [] child) = Unix.WEXITED 0)

let own_samples = ref 0

let start_memprof () =
  let alloc_minor _ = incr own_samples; None in
  drop (Gc.Memprof.start ~sampling_rate:1. Gc.Memprof.{ null_tracker with alloc_minor })

let rec obey = function
  | [ "start" ] -> Heaptap.start ()
  | [ "stop" ] -> Heaptap.stop ()
  | [ "snapshot"; name ] -> Printf.printf "%b " (Heaptap.snapshot name)
  | [ "short_lived"; count ] -> short_lived (int_of_string count)
  | [ "long_lived"; count ] -> keep (long_lived (int_of_string count))
  | [ "large"; count ] -> large (int_of_string count)
  | [ "mixed"; rounds ] -> let rounds = int_of_string rounds in counted (fun () -> mixed rounds)
  | [ "bigarray" ] -> keep (bigarray ())
  | [ "bigarrays"; count ] -> for _ = 1 to int_of_string count do drop (bigarray ()) done
  | [ "unmarshal"; count ] ->
      keep (unmarshal (Marshal.to_string (List.init (int_of_string count) Fun.id) []))
  | [ "around_suspension" ] -> from_c (); Heaptap.suspend from_c; from_c ()
  | [ "outer" ] -> outer (Sys.opaque_identity 1)
  | [ "deep"; depth ] -> deep (int_of_string depth) 1
  | [ "deep_garbage"; count ] -> counted (fun () -> deep 1000 (int_of_string count))
  | [ "release" ] -> kept := []
  | [ "minor" ] -> Gc.minor ()
  | [ "compact" ] -> Gc.compact ()
  | [ "start_memprof" ] -> start_memprof ()
  | [ "stop_memprof" ] -> Gc.Memprof.stop (); Printf.printf "%d " !own_samples
  | [ "fail" ] -> failwith "on purpose"
  | [ "raise" ] -> raise Not_found
  | [ "exit"; status ] -> exit (int_of_string status)
  | [ "kill" ] -> Unix.kill (Unix.getpid ()) Sys.sigkill
  | "suspended" :: order -> Heaptap.suspend (fun () -> obey order)
  | "batches" :: count :: order -> batch (int_of_string count) (fun () -> obey order)
  | "threads" :: order -> in_threads (fun () -> obey order)
  | "child" :: order -> in_child (fun () -> obey order)
  | "background" :: order -> drop (Thread.create (fun () -> while true do obey order done) ())
  | order -> invalid_arg (String.concat " " order)

let () =
  try
    while true do
      match obey (String.split_on_char ' ' (read_line ())) with
      | () -> print_endline "ok"
      | exception Failure message -> print_endline message
    done
  with End_of_file -> ()
