(* Has a pool of three domains, which sleep until a line gives each a number of pairs to make. *)

let[@inline never] short_lived count =
  for i = 1 to count do
    ignore (Sys.opaque_identity (i, i))
  done

let finished = Semaphore.Counting.make 0
let count = Atomic.make 0

let spawn_worker _ =
  let turn = Semaphore.Counting.make 0 in
  let work () =
    Semaphore.Counting.release finished;
    while true do
      Semaphore.Counting.acquire turn;
      short_lived (Atomic.get count);
      Semaphore.Counting.release finished
    done
  in
  ignore (Domain.spawn work);
  Semaphore.Counting.acquire finished;
  turn

let () =
  Heaptap.start ();
  Domain.join (Domain.spawn Gc.minor);
  let turns = List.init 3 spawn_worker in
  try
    while true do
      Atomic.set count (read_int ());
      List.iter Semaphore.Counting.release turns;
      List.iter (fun _ -> Semaphore.Counting.acquire finished) turns;
      print_endline "ok"
    done
  with End_of_file -> ()
