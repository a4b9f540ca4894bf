"""The fused kernel: from a page's tokens to masked blocks, in compiled code that holds no GIL.

`cut_page` runs once when a page is read, and `mask_blocks` once a batch.
tests/pretraining/twin.py says the same in plain Python.
"""

import numpy as np

from clinmlm.core.formats.corpus import Page
from clinmlm.core.kernels import kernel, subroutine
from clinmlm.pretraining.data.rules import ABSENT, UNLABELLED, Rules

ENTITY, RANDOM, WHOLE_WORD, SPAN = range(4)
SENTENCES, SINGLE, NOTES = range(3)
ALL, WORDS, UNMASKED, MASKED = range(4)

# A token is 32 bits: its id below, and 12 bits of tags above, of which the upper 8 are its kind.
# In a run with a context loss it is 64 bits, and the upper half holds its entity's `context_byte`.
CONTEXT_SHIFT = 32
TAG_SHIFT = 20
ID_BITS = (1 << TAG_SHIFT) - 1
MASKABLE, WORD_START, ENTITY_START, NOTE_START = 1, 2, 4, 8
KIND_SHIFT = 4
KIND_BITS = 0xFF0

# Each use of random numbers within a block counts from its own base, so none shifts another.
ENTITY_DRAWS, TOKEN_DRAWS, LENGTH_DRAWS, CORRUPTION_DRAWS = (base << 32 for base in range(4))
# SpanBERT's span lengths in words: geometric with p = 0.2, cut off at 10 and renormalised.
SPAN_LENGTH_CDF = (1 - 0.8 ** np.arange(1, 11)) / (1 - 0.8**10)


@subroutine
def derive(key: np.uint64, counter: int) -> np.uint64:
    """SplitMix64's output number `counter` from the state `key`."""
    value = np.uint64(key) + (np.uint64(counter) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


@kernel
def derive_keys(seed: int, path: tuple[int, ...], count: int) -> np.ndarray:
    """A key for each of `count` things under (seed, *path)."""
    key = np.uint64(seed)
    for counter in path:
        key = derive(key, counter)
    keys = np.empty(count, np.uint64)
    for index in range(count):
        keys[index] = derive(key, index)
    return keys


@subroutine
def _uniform(key: np.uint64, counter: int) -> float:
    return np.int64(derive(key, counter) >> np.uint64(11)) * 2.0**-53


def cut_page(page: Page, rules: Rules) -> tuple[np.ndarray, np.ndarray]:
    """The page's tagged tokens, and its blocks' bounds among them."""
    tokens, bounds = _cut_page(page, rules)
    return _with_contexts(tokens, page) if rules.has_context else tokens, bounds


@kernel
def _with_contexts(tokens: np.ndarray, page: Page) -> np.ndarray:
    wide = tokens.astype(np.uint64)
    for index, context in enumerate(page.entity_contexts):
        for at in range(page.entity_starts[index], page.entity_ends[index]):
            wide[at] |= np.uint64(context) << np.uint64(CONTEXT_SHIFT)
    return wide


@kernel
def _cut_page(page: Page, rules: Rules) -> tuple[np.ndarray, np.ndarray]:
    length, room = len(page.ids), rules.block_size - 2
    tags = np.zeros(length + 1, np.uint16)
    costs = np.ones(length, np.int32)  # the room that a token takes, or an entity, counted at its first token
    for at in range(length):
        tags[at] = MASKABLE * (page.ids[at] != rules.unk_id) + WORD_START * page.word_starts[at]
    for at in range(length):
        tags[at + 1] |= WORD_START * (page.ids[at] == rules.unk_id)
    for index in range(len(page.entity_starts)):
        start, end, kind = page.entity_starts[index], page.entity_ends[index], page.entity_types[index] + 1
        cost = (end - start if rules.class_words[kind] == ABSENT else 1) + 2 * (rules.openers[kind] != ABSENT)
        if cost <= room:  # an entity that no block can hold is plain text
            for at in range(start, end):
                tags[at] |= kind << KIND_SHIFT
                costs[at] = 0
            tags[start] |= ENTITY_START | WORD_START
            tags[end] |= WORD_START
            costs[start] = cost
    if rules.packing == NOTES:
        for end in page.note_ends:
            tags[end] |= NOTE_START | WORD_START

    bounds = np.zeros(length + 1, np.int32)
    blocks = start = sentence = 0
    while start < length:
        end, used = start + 1, costs[start]
        while page.sentence_ends[sentence] <= start:
            sentence += 1
        limit = page.sentence_ends[sentence] if rules.packing == SINGLE else length
        while end < limit:
            used += costs[end] + (tags[end] & NOTE_START != 0)
            if used > room:
                break
            end += 1
        if rules.packing != NOTES:
            end = _better_cut(tags, page.sentence_ends[sentence:], start, end)
        blocks += 1
        bounds[blocks] = start = end

    tokens = np.empty(length, np.uint32)
    for at in range(length):
        tokens[at] = page.ids[at] | np.uint32(tags[at]) << TAG_SHIFT
    return tokens, bounds[: blocks + 1]


@subroutine
def _better_cut(tags: np.ndarray, sentence_ends: np.ndarray, start: int, end: int) -> int:
    """The last sentence end up to `end`; failing that, the last word start outside an entity; failing that, `end`."""
    cut = start
    for sentence_end in sentence_ends:
        if sentence_end > end:
            break
        cut = sentence_end
    if cut > start:
        return cut
    for cut in range(end, start, -1):
        if tags[cut] & ENTITY_START or tags[cut] & (WORD_START | KIND_BITS) == WORD_START:
            return cut
    return end


@kernel
def mask_blocks(
    pages: np.ndarray, lengths: np.ndarray, starts: np.ndarray, ends: np.ndarray, keys: np.ndarray, rules: Rules
) -> tuple[np.ndarray, ...]:
    """The fields of a Batch. Block b is pages[b, starts[b]:ends[b]], in a page of lengths[b], masked by keys[b]."""
    blocks, most = len(keys), len(keys) * rules.block_size
    ids, positions = np.empty(most, np.int32), np.empty(most, np.int32)
    masked, labels, kinds = np.empty(most, np.int32), np.empty(most, np.int32), np.empty(most, np.int32)
    bounds, masked_bounds = np.zeros(blocks + 1, np.int32), np.zeros(blocks + 1, np.int32)
    maskable = np.empty((blocks, 2), np.int32)
    types = np.empty(0 if rules.type_positions == ABSENT else most, np.int32)
    contexts = np.zeros(most * rules.has_context, np.int32)
    tags, chosen = np.empty(rules.block_size, np.uint16), np.empty(rules.block_size, np.uint16)
    pool = np.empty(rules.block_size, np.uint32)
    edges = NOTE_START | ENTITY_START * (max(rules.openers.max(), rules.class_words.max()) != ABSENT)
    for block in range(blocks):
        first, first_label, key = bounds[block], masked_bounds[block], keys[block]
        page, out = pages[block, : lengths[block]], ids[first:]
        tokens = page[starts[block] : ends[block]]
        length = _copy(tokens, edges, rules, out, tags) or _lay_out(tokens, rules, out, tags)
        others = inside = np.int64(0)  # for a plain 0, numba would compile `_choose` a second time
        block_positions = positions[first:]
        for at in range(length):
            block_positions[at] = at
            chosen[at] = 0
            others += tags[at] & (MASKABLE | KIND_BITS) == MASKABLE
            inside += tags[at] & MASKABLE
        inside -= others
        _choose(tags[:length], others, inside, key, rules, pool, chosen)
        count = _find(chosen[:length], MASKABLE, MASKABLE, pool)
        for index in range(count):
            at = pool[index]
            masked[first_label + index] = first + at
            labels[first_label + index] = out[at]
            kinds[first_label + index] = tags[at] >> KIND_SHIFT
        _corrupt(out, tags, pool[:count], page, key, rules)
        if rules.type_positions != ABSENT:
            _label_types(tags[:length], chosen, rules, types[first:])
        if rules.has_context:
            _label_contexts(tokens, tags[:length], types[first:], contexts[first:])
        bounds[block + 1], masked_bounds[block + 1] = first + length, first_label + count
        maskable[block, 0], maskable[block, 1] = others, inside
    end, last = bounds[-1], masked_bounds[-1]
    masks = masked[:last], masked_bounds, labels[:last], kinds[:last], maskable
    return (ids[:end], positions[:end], bounds, *masks, types[:end], contexts[:end])


@subroutine
def _label_types(tags: np.ndarray, chosen: np.ndarray, rules: Rules, types: np.ndarray) -> None:
    """0 outside entities. In an entity of kind k, 2k - 1 at its first token and 2k at the others."""
    needed = MASKABLE | WORD_START * (rules.type_positions == WORDS)
    passed_over = MASKABLE if rules.type_positions == UNMASKED else 0 if rules.type_positions == MASKED else ABSENT
    for at in range(len(tags)):
        labelled = rules.is_tagged & (tags[at] & needed == needed) & (chosen[at] != passed_over)
        types[at] = 2 * (tags[at] >> KIND_SHIFT) - (tags[at] & ENTITY_START != 0) if labelled else UNLABELLED


@subroutine
def _label_contexts(tokens: np.ndarray, tags: np.ndarray, types: np.ndarray, contexts: np.ndarray) -> None:
    """Each token that has an entity's type gets its context. With no class words, the block has all such `tokens`."""
    source = 0
    for at in range(len(tags)):
        if tags[at] & KIND_BITS:
            while not np.int64(tokens[source]) >> TAG_SHIFT & KIND_BITS:
                source += 1
            contexts[at] = (np.int64(tokens[source]) >> CONTEXT_SHIFT) * (types[at] != UNLABELLED)
            source += 1


@subroutine
def _copy(tokens: np.ndarray, edges: int, rules: Rules, ids: np.ndarray, tags: np.ndarray) -> int:
    """`_lay_out` in vector instructions, for a block with none of the tags in `edges`. For any other it returns 0."""
    found, length = np.uint32(0), len(tokens)
    inner_ids, inner_tags = ids[1:], tags[1:]
    for at in range(length):
        tagged = np.uint32(tokens[at])
        inner_ids[at], inner_tags[at] = tagged & ID_BITS, tagged >> TAG_SHIFT
        found |= tagged
    ids[0], tags[0] = rules.cls_id, 0
    tags[1] |= WORD_START
    return 0 if found >> TAG_SHIFT & edges else _put(ids, tags, length + 1, rules.sep_id, 0)


@subroutine
def _lay_out(tokens: np.ndarray, rules: Rules, ids: np.ndarray, tags: np.ndarray) -> int:
    """Writes the block with its special tokens, markers and class words, and returns its length."""
    ids[0], tags[0] = rules.cls_id, 0
    out, kind, closer, replaced = 1, 0, ABSENT, False
    for at in range(len(tokens)):
        tagged = int(np.int64(np.uint32(tokens[at])))
        token, tag = tagged & ID_BITS, tagged >> TAG_SHIFT
        if tag & (KIND_BITS | ENTITY_START | NOTE_START) != kind << KIND_SHIFT:  # an entity or a note begins or ends
            out = _put(ids, tags, out, closer, 0)
            if tag & NOTE_START and at:
                out = _put(ids, tags, out, rules.sep_id, 0)
            kind = tag >> KIND_SHIFT
            closer, replaced = rules.closers[kind], rules.class_words[kind] != ABSENT
            out = _put(ids, tags, out, rules.openers[kind], 0)
            out = _put(ids, tags, out, rules.class_words[kind], tag | MASKABLE)
        ids[np.uint64(out)], tags[np.uint64(out)] = token, tag  # unsigned, which spares a check for wrapping
        out += not replaced
    out = _put(ids, tags, out, closer, 0)
    tags[1] |= WORD_START  # a cut may fall inside a word
    return _put(ids, tags, out, rules.sep_id, 0)


@subroutine
def _put(ids: np.ndarray, tags: np.ndarray, out: int, token: int, tag: int) -> int:
    """An ABSENT token is written too, and then written over: that is cheaper than a branch."""
    ids[np.uint64(out)], tags[np.uint64(out)] = token, tag
    return out + (token != ABSENT)


@subroutine
def _find(tags: np.ndarray, bits: int, wanted: int, pool: np.ndarray) -> int:
    """Lists in `pool` the places whose tag has `wanted` in `bits`, with no branch to mispredict."""
    count = np.uint64(0)
    for at in range(len(tags)):
        pool[count] = at
        count += np.uint64(tags[at] & bits == wanted)
    return int(np.int64(count))


@subroutine
def _take(pool: np.ndarray, size: int, taken: int, key: np.uint64, draws: int) -> int:
    """One more of a sample without replacement from pool[:size]: a step of Fisher and Yates's shuffle."""
    pick = np.uint64(taken + int(_uniform(key, draws + 1 + taken) * (size - taken)))
    place, pool[pick] = pool[pick], pool[np.uint64(taken)]
    return int(np.int64(place))


@subroutine
def _word_end(tags: np.ndarray, start: int) -> int:
    end = start + 1
    while tags[end] & (MASKABLE | WORD_START) == MASKABLE:  # [SEP] ends the walk
        end += 1
    return end


@subroutine
def _choose(
    tags: np.ndarray, others: int, inside: int, key: np.uint64, rules: Rules, pool: np.ndarray, chosen: np.ndarray
) -> None:
    """Marks the tokens to predict. Counts are exact: rate times size, rounded at random."""
    rounding, word = _uniform(key, TOKEN_DRAWS), MASKABLE | WORD_START
    if rules.masking == ENTITY:
        size = _find(tags, ENTITY_START, ENTITY_START, pool)
        for taken in range(int(rules.entity_rate * size + _uniform(key, ENTITY_DRAWS))):
            at = _take(pool, size, taken, key, ENTITY_DRAWS)
            chosen[at] = tags[at] & MASKABLE
            while tags[at + 1] & KIND_BITS and not tags[at + 1] & ENTITY_START:
                at += 1
                chosen[at] = tags[at] & MASKABLE
        unit = word if rules.other_by_word else MASKABLE
        size = _find(tags, unit | KIND_BITS, unit, pool)
        for taken in range(int(rules.other_rate * size + rounding)):
            start = _take(pool, size, taken, key, TOKEN_DRAWS)
            for at in range(start, _word_end(tags, start) if rules.other_by_word else start + 1):
                chosen[at] = MASKABLE
        return
    matched = rules.entity_rate * inside + rules.other_rate * others
    wanted = matched if rules.matched_rate else rules.mask_rate * (inside + others)
    size = inside + others
    if rules.masking == WHOLE_WORD:
        size = _find(tags, word, word, pool)
    elif size < len(tags) - 2:
        _find(tags, MASKABLE, MASKABLE, pool)
    else:  # all between [CLS] and [SEP], so there is nothing to look for
        for at in range(size):
            pool[at] = at + 1
    budget = int(wanted + rounding)
    if rules.masking == RANDOM:
        for taken in range(budget):
            chosen[_take(pool, size, taken, key, TOKEN_DRAWS)] = MASKABLE
    elif rules.masking == WHOLE_WORD:
        taken = 0
        while budget and taken < size:
            start = _take(pool, size, taken, key, TOKEN_DRAWS)
            end, taken = _word_end(tags, start), taken + 1
            if end - start <= budget:
                budget -= end - start
                for at in range(start, end):
                    chosen[at] = MASKABLE
    else:
        _choose_spans(tags, pool[:size], min(size, int(np.ceil(wanted))), key, chosen)


@subroutine
def _choose_spans(tags: np.ndarray, places: np.ndarray, budget: int, key: np.uint64, chosen: np.ndarray) -> None:
    draw = 0
    while budget:
        draw += 1
        index = int(_uniform(key, TOKEN_DRAWS + draw) * len(places))
        if chosen[places[index]]:
            continue
        while not tags[places[index]] & WORD_START:
            index -= 1
        words, length_draw = 1, _uniform(key, LENGTH_DRAWS + draw)
        while length_draw >= SPAN_LENGTH_CDF[words - 1]:
            words += 1
        while budget and index < len(places):
            at = places[index]
            words -= tags[at] & WORD_START != 0
            if words < 0:
                break
            budget -= chosen[at] == 0
            chosen[at] = MASKABLE
            index += 1


@subroutine
def _corrupt(
    ids: np.ndarray, tags: np.ndarray, places: np.ndarray, page: np.ndarray, key: np.uint64, rules: Rules
) -> None:
    """80% [MASK], 10% another token, 10% unchanged: drawn for each token, or for each run of span masking."""
    fate = 0.0
    for index in range(len(places)):
        at, draws = places[index], CORRUPTION_DRAWS + 2 * index
        same_span = False
        if rules.masking == SPAN and index:
            before = np.int64(at) - 1
            while not tags[before] & MASKABLE:
                before -= 1
            same_span = before == places[index - 1]
        if not same_span:
            fate = _uniform(key, draws)
        if fate < 0.8:
            ids[at] = rules.mask_id
        elif fate < 0.9:
            pick = _uniform(key, draws + 1)
            ids[at] = rules.replacements[int(pick * len(rules.replacements))]
            # SpanBERT draws by corpus frequency, and a page is a sample of the corpus.
            if rules.masking == SPAN:
                tagged = np.uint32(page[int(pick * len(page))])
                if tagged >> TAG_SHIFT & MASKABLE:
                    ids[at] = tagged & ID_BITS
