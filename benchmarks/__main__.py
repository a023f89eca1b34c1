import sys

from benchmarks import agents, archives, database, opencode, proxy, search, streams

GROUPS = {
    "proxy": proxy.run,
    "record": proxy.one_large_record,
    "database": database.run,
    "opencode": opencode.run,
    "agents": agents.run,
    "files": agents.many_files,
    "archived-files": agents.many_archived_files,
    "idle": agents.nothing_to_tidy,
    "archives": archives.run,
    "transcript": archives.one_large_transcript,
    "search": search.run,
    "search-transcript": search.one_large_transcript,
    "message": search.one_large_message,
    "beside-a-proxy": database.beside_a_proxy,
    "soak": database.soak,
    "streams": streams.run,
}

if unknown := set(sys.argv[1:]) - GROUPS.keys():
    sys.exit(f"unknown group {unknown.pop()}; the groups are {', '.join(GROUPS)}")
for name in sys.argv[1:] or GROUPS:
    print(f"\n## {name}")
    GROUPS[name]()
