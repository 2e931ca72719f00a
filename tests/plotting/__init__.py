def texts(items):
    return [item.get_text() for item in items]
