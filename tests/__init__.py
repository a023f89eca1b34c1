from sessionctl import import_lazily

import_lazily()  # as the program does, and before anything else is imported
