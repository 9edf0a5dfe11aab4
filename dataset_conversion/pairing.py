"""Pairing images or predictions with labels by name.

Names are compared in rounds, from exact to lenient. A round pairs only files whose key no other
unpaired file has. Numbers and sides (left, right) always count, so a missing file never shifts the rest.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from pathlib import Path

from dataset_conversion.discovery import folded, stem, stems_with_folders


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


def is_named_as_label(path: Path) -> bool:
    """The innermost name that says either "label" or "image" decides."""
    for name in map(folded, reversed(path.parts)):
        if _LABEL_WORDS.search(name):
            return True
        if _IMAGE_WORDS.search(name):
            break
    return False


def match_files(
    images: Sequence[Path], labels: Sequence[Path], *, allow_unused_labels: bool = False
) -> tuple[list[tuple[Path, Path]], list[str]]:
    """The certain (image, label) pairs in the order of `images`, and a line for each doubt."""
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
            if key and len(these_images) == len(these_labels) == 1:
                pairs[these_images[0]] = these_labels[0]
                del unused[these_labels[0]]
            elif key and these_labels:
                rivals.update(dict.fromkeys(these_images, (these_images, these_labels)))
        if len(pairs) == len(images):
            break

    problems = []
    named = set(pairs)
    for image in images:
        if image in named:
            continue
        if image in rivals:
            these_images, these_labels = rivals[image]
            problems.append(f"cannot tell how to pair {_listed(these_images)} with {_listed(these_labels)}")
            named.update(these_images)
            for label in these_labels:
                unused.pop(label, None)
        else:
            problems.append(f"{image}: no label has a matching name")
    if not allow_unused_labels:
        problems += [f"{label}: no image has a matching name" for label in unused]
    return [(image, pairs[image]) for image in images if image in pairs], problems


def _listed(paths: Sequence[Path]) -> str:
    return ", ".join(map(str, paths))


def _rounds(images: Sequence[Path], labels: Sequence[Path]) -> Iterator[tuple[Keys, Keys]]:
    spellings = [
        (_each(folded, stems_with_folders(images)), _each(folded, stems_with_folders(labels))),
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


def _each(function: Callable[[str], str], names: Mapping[Path, str]) -> dict[Path, str]:
    return {path: function(name) for path, name in names.items()}


def _tokens(names: Mapping[Path, str], drops: Sequence[re.Pattern[str]]) -> dict[Path, tuple[str, ...]]:
    """Each name's words and numbers, without separators, leading zeros and what `drops` match."""
    tokens = {}
    for path, name in names.items():
        for pattern in drops:
            name = pattern.sub(" ", name)
        tokens[path] = tuple(token.lstrip("0") or "0" for token in re.findall(r"\d+|[^\W\d_]+", name))
    return tokens


def _without_own_words(side: Mapping[Path, tuple[str, ...]], other: Mapping[Path, tuple[str, ...]]) -> Keys:
    everywhere = set.intersection(*map(set, side.values())) if side else set()
    own = {
        word for word in everywhere.difference(_SIDES, *other.values()) if word.isalpha() and len(word) > 1
    }
    return {path: tuple(token for token in tokens if token not in own) for path, tokens in side.items()}
