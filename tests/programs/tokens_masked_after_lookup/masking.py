MASK_ID = 9


def mask_tokens(ids, column):
    ids[:, column] = MASK_ID  # overwrites
    return ids
