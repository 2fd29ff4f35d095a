"""Pairing frames with labels by name."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice

from ..utils.errors import InputError
from .frame_names import IMAGE_WORDS, LABEL_WORDS, has_label_word, normalize_frame_name, split_words

Words = tuple[str, ...]
MAX_CONSTANT_WORD_COUNT = 5  # as in `_gtFine_labellevel3Ids`
SAMPLED_LABEL_COUNT = 12
MAX_CANDIDATE_COUNT = 4
# Words that mark by-products of a labelling tool, which lose against any other word.
AUXILIARY_WORDS = frozenset(
    ["color", "colour", "depth", "instance", "instances", "inst", "object", "overlay", "vis", "viz"]
)
_AMBIGUITY_ADVICE = "Give the images and the labels the same relative paths."
_ROLE_WORDS = (
    IMAGE_WORDS
    | LABEL_WORDS
    | {"class", "dir", "input", "inputs", "jpeg", "pixel", "target", "targets", "x", "y"}
)


@dataclass(frozen=True)
class Pairing:
    """The label name of each frame name that has one, and the rule that paired them."""

    label_names: dict[str, str]
    rule: str


def _list_tails(name: str) -> list[str]:
    """Return `a/b/c`, `b/c` and `c` for `a/b/c`."""
    parts = name.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


@dataclass(frozen=True)
class _Matcher:
    """Matches frames and labels whose keys are equal, or of which one only has more leading directories.

    Attributes:
        frame_paths: Maps each frame name to the same name with all its parent directories.
        prefers_long_paths: Label names are paths that a tool recorded, so the longest match is the surest.
    """

    frame_paths: Mapping[str, str]
    label_names: Collection[str]
    origin: object
    prefers_long_paths: bool

    def match(
        self, get_frame_key: Callable[[str], str | None], get_label_key: Callable[[str], str | None]
    ) -> dict[str, str]:
        """Return the label name of each frame name. A key function returns None for a name to leave out."""
        labels_by_key: dict[str, list[str]] = defaultdict(list)
        for label_name in self.label_names:
            if label_key := get_label_key(label_name):
                labels_by_key[label_key].append(label_name)
        frame_keys = {name: key for name in self.frame_paths if (key := get_frame_key(name))}
        equal = {name: labels_by_key[key] for name, key in frame_keys.items() if key in labels_by_key}
        if equal and not self.prefers_long_paths:
            return self._resolve(equal, equal)

        labels_by_tail: dict[str, list[str]] = defaultdict(list)
        for label_key, label_names in labels_by_key.items():
            for tail in _list_tails(label_key):
                labels_by_tail[tail] += label_names
        candidates = {}
        for name, key in frame_keys.items():
            tails = _list_tails(get_frame_key(self.frame_paths[name]) or key)
            longest_tail = next((tail for tail in tails if tail in labels_by_key), None)
            candidates[name] = labels_by_key[longest_tail] if longest_tail else labels_by_tail.get(key, [])
        return self._resolve(candidates, equal)

    def _resolve(self, candidates: Mapping[str, list[str]], equal: Mapping[str, list[str]]) -> dict[str, str]:
        """Make the candidates one-to-one. A frame whose key equals the label's takes precedence."""
        frames_by_label: dict[str, list[str]] = defaultdict(list)
        for name, label_names in candidates.items():
            if len(label_names) > 1 and name not in label_names:
                raise InputError(
                    f"{self.origin}: the label of {self.frame_paths[name]} could be its '{label_names[0]}' "
                    f"or its '{label_names[1]}'. {_AMBIGUITY_ADVICE}"
                )
            if label_names:
                frames_by_label[name if len(label_names) > 1 else label_names[0]].append(name)
        pairs = {}
        for label_name, names in frames_by_label.items():
            if len(names) > 1:
                equal_names = [name for name in names if label_name in equal.get(name, ())]
                names = [label_name] if label_name in names else equal_names or names
            if len(names) > 1:
                raise InputError(
                    f"{self.origin}: its '{label_name}' could be the label of {self.frame_paths[names[0]]} "
                    f"or of {self.frame_paths[names[1]]}. {_AMBIGUITY_ADVICE}"
                )
            pairs[names[0]] = label_name
        return pairs


def _remove_role_directories(name: str) -> str:
    """Return `train/a` for both `train/images/a` and `train/labels/a`, normalised."""
    *directories, stem = name.split("/")
    kept = [
        "_".join(word.removesuffix("annot") for word in split_words(part) if word not in _ROLE_WORDS)
        for part in directories
    ]
    return "/".join([*filter(None, kept), normalize_frame_name(stem)])


@dataclass(frozen=True)
class _WordRemoval:
    """Removes consecutive `words` from a file's stem, at their first or last occurrence."""

    words: Words
    is_last: bool

    def get_key(self, name: str) -> str | None:
        directory = _remove_role_directories(name).rpartition("/")[0]
        stem_words = split_words(name.rpartition("/")[2])
        length = len(self.words)
        starts = [i for i in range(len(stem_words) + 1) if stem_words[i : i + length] == self.words]
        if not starts:
            return None
        start = starts[-1 if self.is_last else 0]
        stem = "_".join([*stem_words[:start], *stem_words[start + length :]])
        return f"{directory}/{stem}" if directory else stem


def _find_differing_words(
    frame_words: Words, label_words: Words, constant_numbers: set[str]
) -> tuple[_WordRemoval, _WordRemoval] | None:
    """Return the removals that make two stems equal, if they differ only by a few consecutive words."""
    shortest = min(len(frame_words), len(label_words))
    start = next((i for i in range(shortest) if frame_words[i] != label_words[i]), shortest)
    end = next((i for i in range(shortest - start) if frame_words[~i] != label_words[~i]), shortest - start)
    differences = [words[start : len(words) - end] for words in (frame_words, label_words)]
    for words in differences:
        if len(words) > MAX_CONSTANT_WORD_COUNT or any(
            word.isdigit() and word not in constant_numbers for word in words
        ):
            return None
    return _WordRemoval(differences[0], is_last=not end), _WordRemoval(differences[1], is_last=not end)


def _find_constant_numbers(names: Collection[str]) -> set[str]:
    """Return the numbers that all of several file names have, such as the 2 of `_mask_v2`."""
    numbers: set[str] | None = None
    for name in names if len(names) > 1 else ():
        name_numbers = set(filter(str.isdigit, split_words(name.rpartition("/")[2])))
        numbers = name_numbers if numbers is None else numbers & name_numbers
        if not numbers:
            break
    return numbers or set()


def _propose_word_removals(
    frame_names: Collection[str], label_names: Collection[str]
) -> Iterator[tuple[_WordRemoval, _WordRemoval]]:
    """Yield the likeliest constant words, from a few labels and the frames that have their numbers."""

    constant_numbers = _find_constant_numbers(frame_names) | _find_constant_numbers(label_names)

    def get_numbers(words: Words) -> Words:
        return tuple(word for word in words if word.isdigit() and word not in constant_numbers)

    frames_by_numbers: dict[Words, dict[Words, None]] = defaultdict(dict)
    for name in frame_names:
        frame_words = split_words(name.rpartition("/")[2])
        frames_by_numbers[get_numbers(frame_words)][frame_words] = None
    # Consecutive names, since a frame's label and by-products alternate in sorted order.
    names = list(label_names)
    middle = len(names) // 2
    half_count = SAMPLED_LABEL_COUNT // 2
    votes: Counter[tuple[_WordRemoval, _WordRemoval]] = Counter()
    for name in dict.fromkeys([*names[:half_count], *names[middle : middle + half_count]]):
        label_words = split_words(name.rpartition("/")[2])
        proposals = (
            _find_differing_words(frame_words, label_words, constant_numbers)
            for frame_words in frames_by_numbers.get(get_numbers(label_words), ())
        )
        votes.update(filter(None, proposals))
    ranked = sorted(votes, key=lambda pair: (-votes[pair], len(pair[0].words) + len(pair[1].words)))
    yield from islice(ranked, MAX_CANDIDATE_COUNT)


def _describe_words(frame_words: Words, label_words: Words) -> str:
    frame_text = "_".join(frame_words)
    label_text = "_".join(label_words)
    if frame_text and label_text:
        return f"label names have '{label_text}' where image names have '{frame_text}'"
    if label_text:
        return f"label names add '{label_text}'"
    if frame_text:
        return f"image names add '{frame_text}'"
    return "names are equal apart from separators and leading zeros"


def _pair_by_constant_word(matcher: _Matcher) -> Pairing | None:
    """Return the pairing of names that differ by one constant word, if one holds for most of them."""
    smaller_count = min(len(matcher.frame_paths), len(matcher.label_names))
    ranked: list[tuple[tuple[int, bool, bool], Pairing]] = []
    for frame_removal, label_removal in _propose_word_removals(matcher.frame_paths, matcher.label_names):
        try:
            pairs = matcher.match(frame_removal.get_key, label_removal.get_key)
        except InputError:  # removing these words makes different names equal
            continue
        is_label_word = has_label_word("_".join(label_removal.words))
        # One pair does not show that two words are constant: `street_left` is not `street_right`.
        is_plausible = is_label_word or not (frame_removal.words and label_removal.words)
        if 2 * len(pairs) > smaller_count and (len(pairs) > 1 or is_plausible):
            rank = (len(pairs), AUXILIARY_WORDS.isdisjoint(label_removal.words), is_label_word)
            ranked.append((rank, Pairing(pairs, _describe_words(frame_removal.words, label_removal.words))))
    if not ranked:
        return None
    best_rank, best = max(ranked, key=lambda item: item[0])
    for rank, other in ranked:
        if rank == best_rank and other.label_names != best.label_names:
            raise InputError(
                f"{matcher.origin}: the files pair in two ways: {best.rule}, or {other.rule}. "
                "Move the files of one kind to another directory."
            )
    return best


def pair_frames(
    frame_paths: Mapping[str, str], label_names: Collection[str], origin: object, is_export: bool = False
) -> Pairing:
    """Pair frames with labels, by the first of these rules that pairs the most.

    1. Equal names, whatever the letter case. If none are, one side may have more leading directories.
    2. The same, without directories such as `images` and `labels`.
    3. The same, without one constant word of either side, such as `_mask`.

    Args:
        frame_paths: Maps each frame name to the same name with all its parent directories.
        origin: The label directory or file, for error messages.
        is_export: `label_names` are paths that a labelling tool recorded.

    Raises:
        InputError: A frame has two possible labels, or a label two possible frames.
    """
    matcher = _Matcher(frame_paths, label_names, origin, prefers_long_paths=is_export)
    best = Pairing(matcher.match(normalize_frame_name, normalize_frame_name), "equal names")
    max_pair_count = min(len(frame_paths), len(label_names))
    if len(best.label_names) < max_pair_count:
        pairs = matcher.match(_remove_role_directories, _remove_role_directories)
        if len(pairs) > len(best.label_names):
            best = Pairing(pairs, "equal names in parallel directories")
    if len(best.label_names) < max_pair_count:
        by_word = _pair_by_constant_word(matcher)
        if by_word and len(by_word.label_names) > len(best.label_names):
            best = by_word
    return best
