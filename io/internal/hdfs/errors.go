package hdfs

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
)

// Errors that callers act on, beside [fs.ErrNotExist], [fs.ErrExist] and [fs.ErrPermission].
var (
	// ErrUnavailable marks a failure that may pass. A change that fails with it may have been made.
	ErrUnavailable = errors.New("HDFS is unavailable")
	// ErrBusy means that the name node asks its clients to back off.
	ErrBusy = errors.New("the name node is too busy")
	// ErrNotEmpty means that a directory still holds something.
	ErrNotEmpty = errors.New("directory is not empty")
)

var errNoDataNodes = errors.New("no data node can take a block: check that they are up, have room, and can be reached from here")

// failure is an error of a kind. It wraps nothing else, since a socket's or a keytab's
// error could pass for one about the file.
type failure struct {
	kind error
	text string
	// nextNode says that another name node may answer, and lost that this one was sent the call.
	nextNode, lost bool
	// exception is the name of the name node's exception, without its package.
	exception string
}

func (f *failure) Error() string { return f.text }
func (f *failure) Unwrap() error { return f.kind }

func failf(kind error, format string, args ...any) *failure {
	return &failure{kind: kind, text: fmt.Sprintf(format, args...)}
}

// threw reports whether err is that exception of the name node's.
func threw(err error, exception string) bool {
	f, ok := errors.AsType[*failure](err)
	return ok && f.exception == exception
}

// refusal reads the header of a reply that is not a success.
func refusal(address string, header message) *failure {
	class := header.text(4)
	exception := class[strings.LastIndexByte(class, '.')+1:]
	text, _, _ := strings.Cut(strings.TrimSpace(header.text(5)), "\n") // A stack follows.
	f := interpret(address, exception, text)
	f.exception = exception
	return f
}

func interpret(address, exception, text string) *failure {
	says := func(words string) bool { return strings.Contains(text, words) }
	switch exception {
	case "StandbyException", "ObserverRetryOnActiveException":
		return &failure{kind: ErrUnavailable, text: address + " is a standby", nextNode: true}
	case "FileNotFoundException":
		if strings.HasPrefix(text, "Path is not a file") {
			return failf(nil, "it is a directory")
		}
		return failf(fs.ErrNotExist, "%s", text)
	case "ParentNotDirectoryException":
		return failf(fs.ErrNotExist, "%s", text)
	case "AccessControlException":
		if strings.HasSuffix(text, "(is not a directory)") {
			return failf(fs.ErrNotExist, "%s", text)
		}
		return failf(fs.ErrPermission, "%s: grant that access, or run as another user (%s, or the Kerberos principal)", strings.TrimSuffix(text, "."), OptionUser)
	case "AuthorizationException":
		return failf(fs.ErrPermission, "%s", text)
	case "SaslException":
		return failf(fs.ErrPermission, "the name node %s refused the Kerberos ticket (%s): check %s, and this machine's clock", address, text, principalKey)
	case "FileAlreadyExistsException":
		return failf(fs.ErrExist, "file already exists")
	case "PathIsNotEmptyDirectoryException":
		return failf(ErrNotEmpty, "%s", ErrNotEmpty)
	case "UnresolvedPathException", "UnresolvedLinkException":
		return failf(nil, "the path leads through a symbolic link, which is not followed")
	case "InvalidPathException":
		return failf(nil, `HDFS allows no such name, as one with ":" in it`)
	case "SafeModeException", "RetriableException", "NotReplicatedYetException", "NoNamenodesAvailableException":
		if says("too busy") {
			return failf(ErrBusy, "%s", ErrBusy)
		} else if exception == "SafeModeException" || says("safe mode") {
			return failf(ErrUnavailable, "the name node %s is in safe mode: try again when it has left it (hdfs dfsadmin -safemode get)", address)
		}
		return failf(ErrUnavailable, "%s", text)
	}
	if says("minReplication") {
		return failf(errNoDataNodes, "%s", errNoDataNodes)
	}
	return failf(nil, "%s: %s", exception, text)
}
