(* Keeps a map of 10,000 strings, and replaces one at each of N steps: maps N [heaptap] *)

module Int_map = Map.Make (Int)

let () =
  if Array.length Sys.argv > 2 then Heaptap.start ();
  let map = ref Int_map.empty in
  for step = 1 to int_of_string Sys.argv.(1) do
    map := Int_map.add (step * 7919 mod 10_000) (string_of_int step) !map
  done;
  Printf.printf "%d entries, %.0f bytes allocated\n" (Int_map.cardinal !map) (Gc.allocated_bytes ())
