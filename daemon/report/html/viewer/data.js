// The profile as the html*.c files write it. Everything refers to everything else by index.
/* exported PROFILE, FUNCTIONS, FRAMES, LAST_MOMENT, CHANGE_LENGTH */
"use strict";

/** @typedef {"bytes" | "blocks"} Unit */
/** @typedef {"peak" | "live" | "allocated"} Metric Of a heap. A derived metric goes by the name of its views. */
/** @typedef {{text: string, isWarning: boolean}} Notice */

/**
 * @typedef {number[]} Tally Bytes, blocks, and the standard error of each. A peak may then have the
 *     bytes that its correction took off. It may be empty.
 */

/**
 * The blocks of one heap and process that share a stack, a thread and a tag.
 * @typedef {object} Site
 * @property {number} heap
 * @property {number} process
 * @property {number} stack
 * @property {number} origin A short stack: the line that reports show as its site, under the callers
 *     that they show.
 * @property {number} thread A string.
 * @property {number} tag A string.
 * @property {boolean} [isApart] What it has live at the end counts only in a view of its process.
 * @property {boolean} [isShared] The same, at the other moments.
 * @property {Tally} peak
 * @property {Tally} live
 * @property {Tally} allocated
 * @property {number[]} sizes Blocks in each bucket.
 * @property {number[]} lifetimes
 * @property {Tally} [before] In a diff: the old amounts, with the standard errors of the change.
 */

/**
 * @typedef {object} Moment
 * @property {number} time In seconds.
 * @property {string} name
 * @property {number[]} changes Since the moment before: each is a site, then its whole live and
 *     allocated tallies.
 * @property {number[]} rss Fours of a process, its RSS, heaptap's share of that, and its PSS or 0.
 */

/**
 * A site as a row names it. Its stacks are those whose origin has the same line and callers.
 * @typedef {object} SitePick
 * @property {{name: string, shortName: string, file: string}[]} calls The site's own first.
 * @property {string} module
 * @property {number} line
 * @property {number} depth How many callers must be the same.
 * @property {string} place
 * @property {string} via The library or wrapper that its blocks came through; or empty.
 * @property {string[]} [labels] Those above its stacks in a derived metric, the innermost first.
 */

/**
 * @typedef {object} AnswerRow
 * @property {string} figure
 * @property {string} error
 * @property {number} share How long a bar to draw.
 * @property {string} [percent] Of its own heap.
 * @property {string} [ends] In a diff: the old amount and the new.
 * @property {string} [detail] A second line.
 * @property {string} [hint] For its tooltip.
 * @property {SitePick} [pick]
 * @property {string} metric With the rest, the view that shows what it claims.
 * @property {Unit} [unit]
 * @property {number} [heap] A derived metric has none.
 * @property {number} [process] If it is of one among several.
 * @property {number} [processCount] In how many a leak suspect grew. `process` is the fastest of them.
 * @property {number} [from] With `to`, the times between which a leak suspect grew.
 * @property {number} [to]
 * @property {string} [label] A part of resident memory has these three, as a group does, and may
 *     have its largest owner.
 * @property {string} [name]
 * @property {string} [colour]
 * @property {Owner} [owner]
 */

/**
 * @typedef {object} Answer
 * @property {string} id
 * @property {string} title
 * @property {string} [figure]
 * @property {string} [scope]
 * @property {AnswerRow[]} rows
 * @property {number} more The rows that were left out.
 * @property {string[]} [remarks]
 * @property {Notice[]} [notices]
 * @property {string[]} [advice]
 */

/** @typedef {{text: string, time: number, heap: number, process: number, stack: number, otherStack: number}} Finding */
/** @typedef {{process: number, peakTime: number, capacity: number, peakCapacity: number}} Part */

/**
 * @typedef {object} Heap
 * @property {string} name
 * @property {string} sampling
 * @property {string} precision "sampled", or else the word that stands beside every figure.
 * @property {number} unseen So many bytes may have had no sample. In a diff it is in the diff's unit.
 * @property {string} [onlyAllocated] If its frees are not known, the caption of its one metric.
 * @property {Notice[]} notices
 * @property {Part[]} parts One for each process, the highest peak first.
 * @property {boolean} [isTotal] It counts each block of some other heaps once.
 * @property {boolean} [isCovered] It is one of those.
 * @property {{label: string, variance: number}[]} [known] If it is derived: the groups whose totals are
 *     better known than their stacks, and with no label the whole. Its stacks start with their group's label.
 * @property {Breakdown} [breakdown] Its first screen, in place of the answers.
 */

/**
 * A view of a derived metric, which is its name: of all processes or one, at one moment. It has only
 * live bytes. Of the views of one metric and process, the first is the usual one and has any history.
 * @typedef {Heap & {process?: number, time: number, moment: string, caption?: string, history?: LayerHistory}} Derived
 */

/**
 * @typedef {object} Owner
 * @property {string} text What goes before its site, or stands for an owner that is no code.
 * @property {string} figure
 * @property {string} error
 * @property {SitePick} [pick]
 * @property {string} label The one that follows the group's, if it is no code.
 */

/**
 * @typedef {object} Group
 * @property {string} label
 * @property {string} name
 * @property {string} figure
 * @property {string} error
 * @property {string} [percent]
 * @property {string} [ends] In a diff: the old amount and the new.
 * @property {number} share How long a bar to draw.
 * @property {Owner[]} owners
 * @property {number} moreOwners
 * @property {string} [colour] style.css has it as --part-COLOUR.
 * @property {string} [remark]
 * @property {boolean} [isMinor] It is not worth a line of its own.
 */

/** @typedef {{title: string, figure: string, remark: string, groups: Group[], advice: string[]}} Breakdown */
/** @typedef {{time: number, total: number, swapped: number, processes: number, bytes: number[]}} LayerPoint */
/** @typedef {{layers: {name: string, colour: string}[], points: LayerPoint[]}} LayerHistory */

/**
 * @typedef {object} Profile
 * @property {string} subject
 * @property {string} circumstances
 * @property {boolean} isDiff A diff has one metric, one unit and no moments.
 * @property {string} metric The one to show first.
 * @property {Metric} heapMetric The same, of those that are not derived.
 * @property {Unit} unit
 * @property {boolean} [hasBlocks] Its sites have blocks as well as bytes. Those of a diff do not.
 * @property {Partial<Record<Metric, string>>} metrics Those that it has, each with its caption.
 * @property {Notice[]} notices
 * @property {string[]} processes
 * @property {Heap[]} heaps
 * @property {Answer[]} answers The weightiest first.
 * @property {Derived[]} derived
 * @property {Site[][]} derivedSites Those of each view.
 * @property {boolean} [hasAccounts] Of resident memory, even if none is of these processes by this moment.
 * @property {Finding[]} findings The first of them, if there are many.
 * @property {number} findingCount
 * @property {Site[]} sites
 * @property {Moment[]} moments The first is the start. The last is the end, which the sites describe.
 * @property {number[]} stacks Pairs of the caller's stack and a frame. Stack 0 is empty.
 * @property {number[][]} frames Its function, the strings of its module and file, its line, and 1 if inlined.
 * @property {[string, string, Role, number][]} functions Its name, its short name if that differs, its role,
 *     and 1 if it is not the user's own code.
 * @property {string[]} strings
 */

/**
 * An allocator folds away at the inner end of a stack, and a wrapper with all that it calls.
 * A runtime's function is an allocator in a stack that has a named frame. A label is not code.
 * @typedef {"" | "allocator" | "runtime" | "wrapper" | "label"} Role
 */

/**
 * Functions of one name are apart if their homes are: the source file, or else the module.
 * @typedef {{index: number, name: string, shortName: string, role: Role, isLibrary: boolean, home: string}} Routine
 */

/** @typedef {{routine: Routine, module: string, file: string, line: number, isInlined: boolean}} Frame */

/** @type {Profile} */
const PROFILE = JSON.parse(document.getElementById("data")?.textContent ?? "");

const LAST_MOMENT = PROFILE.moments.length - 1;
const CHANGE_LENGTH = 9;

/** @type {Routine[]} */
const FUNCTIONS = PROFILE.functions.map(([name, shortName, role, isLibrary], index) => ({
  index,
  name,
  shortName: shortName || name,
  role,
  isLibrary: role !== "label" && (isLibrary === 1 || role !== ""),
  home: "",
}));

/** @type {Frame[]} */
const FRAMES = PROFILE.frames.map(([routine, module, file, line, isInlined]) => ({
  routine: FUNCTIONS[routine],
  module: PROFILE.strings[module],
  file: PROFILE.strings[file],
  line,
  isInlined: isInlined === 1,
}));

FRAMES.forEach(({ routine, file, module }) => (routine.home = file || module));
