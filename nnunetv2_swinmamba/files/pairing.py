"""Pairing images or predictions with labels by name.

Names are compared in rounds, from exact to lenient. A round pairs only files whose key no other
unpaired file has. Numbers and sides (left, right) always count, so a missing file never shifts the rest.
Nor do two files pair if their folders disagree, as p1/OS and p2/OS do.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from pathlib import Path

from nnunetv2_swinmamba.files.names import absolute, common_folder, folded, stem, stems_with_folders


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![^\W\d_])(?:{pattern})(?![^\W\d_])")


_LABEL_WORDS = _words(
    r"(?<!\d)(?:1st|2nd)_?(?:ho|manual)|manual[12](?!\d)|manual|masks?|labels?|labelstr|lbl|gt|ground_?truth"
    r"|seg|segmentations?|annotations?|vessels?|ah|vk"
)
_IMAGE_WORDS = _words(r"images?|imagestr|imgs?|im|pred|predictions?")
_SPLIT_WORDS = _words(r"training|train|test|val")
_CHANNEL_SUFFIX = re.compile(r"_0000$")
_SIDES = {"left", "right", "od", "os", "le", "re"}

Keys = Mapping[Path, Hashable]
Tokens = tuple[str, ...]


def is_named_as_label(path: Path) -> bool:
    """The innermost name that says either "label" or "image" decides."""
    for name in map(folded, reversed(path.parts)):
        if _LABEL_WORDS.search(name):
            return True
        if _IMAGE_WORDS.search(name):
            break
    return False


class Folders:
    """The folders of one side's files, below the folder that the user named."""

    def __init__(self, files: Collection[Path], root: Path | None = None) -> None:
        root = absolute(root) if root and root not in files else common_folder(files)
        self.root_name = _folder_tokens(root.name)
        depth = len(root.parts)
        self.of = {
            file: set(filter(None, map(_folder_tokens, absolute(file).parent.parts[depth:])))
            for file in files
        }
        self.all: set[Tokens] = set().union(*self.of.values())
        # A folder that holds every file, such as a zip's top level, tells no file from another.
        self.wrappers = self.all.intersection(*self.of.values())

    def disagree(self, file: Path, other_side: "Folders", partner: Path) -> bool:
        """Whether each of the two lies in a folder that the other does not, and that is no mere wrapper."""
        # One patient's folder may be given on one side, and all patients' on the other.
        ours = self.of[file] | ({self.root_name} & other_side.all)
        theirs = other_side.of[partner] | ({other_side.root_name} & self.all)
        only_ours = ours - theirs
        only_theirs = theirs - ours
        if not only_ours or not only_theirs:
            return False
        are_wrappers = only_ours <= self.wrappers and only_theirs <= other_side.wrappers
        return not are_wrappers or bool({*map(_series, only_ours)} & {*map(_series, only_theirs)})


def _folder_tokens(name: str) -> Tokens:
    return _tokens_of(folded(name), [_LABEL_WORDS, _IMAGE_WORDS])


def _series(folder: Tokens) -> Tokens:
    """What p1 and p2 have in common, or left and right, or train and test."""
    return tuple(
        token for token in folder if not (token.isdigit() or token in _SIDES or _SPLIT_WORDS.fullmatch(token))
    )


def crossing_folders(image: Path, label: Path) -> str:
    return f"{image} and {label} have matching names, but lie in folders that disagree"


def match_files(
    images: Sequence[Path],
    labels: Sequence[Path],
    roots: tuple[Path | None, Path | None] = (None, None),
    role: str = "label",
    *,
    allow_unused_labels: bool = False,
    optional: Collection[Path] = (),
) -> tuple[list[tuple[Path, Path]], list[str]]:
    """The pairs of image and label that are certain, in the images' order, and a line for every doubt.

    Args:
        images: The files that each need a partner.
        labels: The candidates.
        roots: The folders in which the two were found. By default, the one that each side has in common.
        role: What the doubts call a label.
        allow_unused_labels: Whether a label may be left over.
        optional: The images that may do without a partner.
    """
    image_folders = Folders(images, roots[0])
    label_folders = Folders(labels, roots[1])

    def disagree(image: Path, label: Path) -> bool:
        return image_folders.disagree(image, label_folders, label)

    pairs, rivals = _match(images, labels, disagree)
    unused = dict.fromkeys(labels)
    for label in pairs.values():
        del unused[label]

    # The label that matched first need not be the right one: DRIVE has 21_training_mask and 21_manual1.
    questionable = [
        image
        for image, label in pairs.items()
        if not (allow_unused_labels and folded(stem(image)) == folded(stem(label)))
    ]
    for image, second in _match(questionable, list(unused), disagree)[0].items():
        rivals[image] = [image], [pairs.pop(image), second]

    doubts = []
    named = set(pairs) | (set(optional) - rivals.keys())
    for image in images:
        if image in named:
            continue
        if image not in rivals:
            doubts.append(f"{image}: no {role} has a matching name")
            continue
        these_images, these_labels = rivals[image]
        if len(these_images) == len(these_labels) == 1:
            doubts.append(crossing_folders(image, these_labels[0]))
        else:
            doubts.append(f"cannot tell how to pair {_listed(these_images)} with {_listed(these_labels)}")
        named.update(these_images)
        for label in these_labels:
            unused.pop(label, None)
    if not allow_unused_labels:
        doubts += [f"{label}: no image has a matching name" for label in unused]
    return [(image, pairs[image]) for image in images if image in pairs], doubts


def _match(
    images: Sequence[Path], labels: Sequence[Path], disagree: Callable[[Path, Path], bool]
) -> tuple[dict[Path, Path], dict[Path, tuple[list[Path], list[Path]]]]:
    """The pairs; and for an image that matched but not alone, all the images and labels that matched."""
    pairs: dict[Path, Path] = {}
    rivals: dict[Path, tuple[list[Path], list[Path]]] = {}
    unused = dict.fromkeys(labels)
    for image_keys, label_keys in _rounds(images, labels):
        by_key: dict[Hashable, tuple[list[Path], list[Path]]] = defaultdict(lambda: ([], []))
        for image in images:
            if image not in pairs:
                by_key[image_keys[image]][0].append(image)
        for label in unused:
            by_key[label_keys[label]][1].append(label)
        for key, (these_images, these_labels) in by_key.items():
            if not key or not these_labels:
                continue
            if len(these_images) == len(these_labels) == 1 and not disagree(*these_images, *these_labels):
                pairs[these_images[0]] = these_labels[0]
                del unused[these_labels[0]]
            else:
                rivals.update(dict.fromkeys(these_images, (these_images, these_labels)))
        if len(pairs) == len(images) or not unused:
            break
    return pairs, rivals


def _listed(paths: Sequence[Path]) -> str:
    return ", ".join(map(str, paths))


def _rounds(images: Sequence[Path], labels: Sequence[Path]) -> Iterator[tuple[Keys, Keys]]:
    spellings = [
        (_folded(stems_with_folders(images)), _folded(stems_with_folders(labels))),
        ({path: folded(stem(path)) for path in images}, {path: folded(stem(path)) for path in labels}),
    ]
    yield from spellings
    roles = [_LABEL_WORDS, _IMAGE_WORDS]
    for image_drops, label_drops in [
        ([_LABEL_WORDS], [_LABEL_WORDS]),
        (roles, roles),
        # These go from one side at a time: test_1 is not train_1_mask, and c_0000_0000 is c_0000's image.
        ([_CHANNEL_SUFFIX, *roles], roles),
        (roles, [_CHANNEL_SUFFIX, *roles]),
        ([_SPLIT_WORDS, *roles], roles),
        (roles, [_SPLIT_WORDS, *roles]),
    ]:
        for image_names, label_names in spellings:
            yield _tokens(image_names, image_drops), _tokens(label_names, label_drops)
    # Last, a word of the user's own that one side adds to every name.
    image_tokens, label_tokens = (_tokens(names, roles) for names in spellings[1])
    yield image_tokens, _without_own_words(label_tokens, image_tokens)
    yield _without_own_words(image_tokens, label_tokens), label_tokens


def _folded(names: Mapping[Path, str]) -> dict[Path, str]:
    return {path: folded(name) for path, name in names.items()}


def _tokens(names: Mapping[Path, str], drops: Sequence[re.Pattern[str]]) -> dict[Path, Tokens]:
    return {path: _tokens_of(name, drops) for path, name in names.items()}


def _tokens_of(name: str, drops: Sequence[re.Pattern[str]]) -> Tokens:
    """The name's words and numbers, without separators, leading zeros and what `drops` match."""
    for pattern in drops:
        name = pattern.sub(" ", name)
    return tuple(token.lstrip("0") or "0" for token in re.findall(r"\d+|[^\W\d_]+", name))


def _without_own_words(side: Mapping[Path, Tokens], other: Mapping[Path, Tokens]) -> Keys:
    everywhere = set.intersection(*map(set, side.values())) if side else set()
    own = {
        word for word in everywhere.difference(_SIDES, *other.values()) if word.isalpha() and len(word) > 1
    }
    return {path: tuple(token for token in tokens if token not in own) for path, tokens in side.items()}
