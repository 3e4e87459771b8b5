(* Counts the words on standard input. The table is promoted and stays; the rest dies young. *)

let counts : (string, int) Hashtbl.t = Hashtbl.create 16

let add word =
  let count = Option.value (Hashtbl.find_opt counts word) ~default:0 in
  Hashtbl.replace counts word (count + 1)

let rec read () =
  match read_line () with
  | line -> List.iter add (String.split_on_char ' ' line); read ()
  | exception End_of_file -> ()

let () =
  Heaptap.start ();
  read ();
  ignore (Heaptap.snapshot "read");
  Printf.printf "%d different words\n" (Hashtbl.length counts)
