"""Finding sessions by what was said: `find.search`, over the cache that `index` keeps."""
