from driftwarden.models.forest.state import with_room


def forest_of(model):
    """A copy of a classifier's arrays, as the kernels take them."""
    stored = model.stored
    return with_room(stored.forest, stored.options, len(stored.tags), len(stored.classes))
