"""The messages about files."""

from execsvc.wire.declaration import BIN, BODY, BOOL, INT, STR, call, optional

MAX_PATH_BYTES = 4096
MAX_READ_BYTES = 2**24
MAX_FILE_OFFSET = 2**62

FILE_MESSAGES = (
    call(
        "file.open",
        "Opens a file under the id `file`, in mode r, r+, w, x or a. Answers its size.",
        file=INT,
        path=STR,
        mode=STR,
        transaction=optional(INT),
    ),
    call(
        "file.read",
        "Answers with `items`: one array of up to 16 MiB, which is short only at the file's end.",
        file=INT,
        offset=INT,
        nbytes=INT,
    ),
    call(
        "file.write",
        "Writes the body's bytes. Once one has failed, later writes and the close fail too.",
        file=INT,
        layout=BIN,
        body=BODY,
        offset=INT,
    ),
    call("file.truncate", "Sets the file's size.", file=INT, size=INT),
    call("file.size", "Answers the file's size.", file=INT),
    call("file.flush", "Hands what was written to the file system.", file=INT),
    call("file.sync", "Puts what was written on stable storage.", file=INT),
    call("file.close", "Finishes the file, where `cancel` would abandon it.", file=INT),
    call("transaction.begin", "Begins one under this id. `cancel` undoes it.", transaction=INT),
    call("transaction.commit", "Puts its files in place. All must be closed.", transaction=INT),
    call("path.stat", "Answers `[kind, size, modified]`.", path=STR),
    call("path.exists", "Answers whether it does.", path=STR),
    call("path.list", "Answers a folder's names, or for an empty path the roots'.", path=STR),
    call("path.glob", "Answers the paths that match.", pattern=STR),
    call("path.makedirs", "Makes a folder and those above it.", path=STR),
    call("path.rename", "Moves within a root.", source=STR, target=STR, overwrite=BOOL),
    call("path.delete", "Deletes a file, a link or an empty folder.", path=STR),
    call("path.delete_tree", "Answers `[undeleted_files, undeleted_dirs]`.", path=STR),
)
