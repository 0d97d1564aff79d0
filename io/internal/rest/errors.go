package rest

import (
	"cmp"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/lakedredge/dredge/io/store"
)

// maxMessage bounds what we repeat of a server's words.
const maxMessage = 300

// Error is a failed request. It wraps [store.ErrUnavailable] if the request may have taken
// effect, [store.ErrThrottled], [store.ErrDenied], or nothing. It is never
// [store.ErrNotFound], which would pass for an answer about a file.
type Error struct {
	// Status is 0 if there was no reply.
	Status int
	// Resource is the kind of thing that a 404 or 409 is about, such as TABLE.
	Resource string

	class      error
	message    string
	retryAfter time.Duration
}

func (e *Error) Error() string { return e.message }
func (e *Error) Unwrap() error { return e.class }

func newError(class error, format string, args ...any) *Error {
	return &Error{class: class, message: store.Redact(fmt.Sprintf(format, args...))}
}

// Status returns that of the reply that err reports, or 0.
func Status(err error) int {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Status
	}
	return 0
}

// lacks reports whether the server said that a resource of this very kind does not exist.
// A bare 404 is also what a proxy gives, or a server that lacks the call.
func lacks(err error, resource string) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Status == http.StatusNotFound && strings.EqualFold(e.Resource, resource)
}

// NotImplemented reports whether the server does not have the call.
func NotImplemented(err error) bool {
	return Status(err) == http.StatusNotImplemented || Status(err) == http.StatusMethodNotAllowed || lacks(err, "")
}

func oneLine(text string) string {
	text = strings.Join(strings.FieldsFunc(store.Redact(text), func(r rune) bool { return r <= ' ' || r == 0x7f }), " ")
	if len(text) > maxMessage {
		text = strings.ToValidUTF8(text[:maxMessage], "") + "..."
	}
	return text
}

func brief(err error) string {
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		err = urlErr.Err
	}
	return oneLine(err.Error())
}

func transportError(err error) *Error {
	dnsErr, _ := errors.AsType[*net.DNSError](err)
	_, badCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	if dnsErr != nil && dnsErr.IsNotFound || badCertificate || errors.Is(err, http.ErrSchemeMismatch) {
		return newError(nil, "%s; check the setting uri", brief(err))
	}
	return newError(store.ErrUnavailable, "no answer (%s); check the setting uri, and that the server is up", brief(err))
}

// replyError repeats only the message of a body, since the rest could hold anything.
func replyError(resp *http.Response, body []byte, provider string) *Error {
	var reply struct {
		Message, ResourceType string
		Code                  json.RawMessage
	}
	_ = json.Unmarshal(body, &reply) // A gateway answers in its own way.
	status := resp.StatusCode
	if string(reply.Code) == "501" { // Paimon's test server sends that inside a 404.
		status = http.StatusNotImplemented
	}
	said := fmt.Sprintf("%d %s", status, oneLine(cmp.Or(reply.Message, http.StatusText(status))))
	var e *Error
	switch {
	case status == http.StatusUnauthorized:
		e = newError(store.ErrDenied, "the credentials were rejected (%s); %s", said, map[string]string{
			"":             "set token.provider, and its token or keys",
			providerBearer: "give a token that is valid and has not expired",
			providerDLF:    "check the dlf.* keys and region, and this machine's clock, and renew a security token that has expired",
		}[provider])
	case status == http.StatusForbidden:
		e = newError(store.ErrDenied, "permission denied (%s); grant it to this principal, or use another", said)
	case status == http.StatusTooManyRequests:
		e = newError(store.ErrThrottled, "the server is throttling requests (%s); run again later, or with less parallelism", said)
	case status == http.StatusNotImplemented:
		e = newError(nil, "the server does not implement that (%s)", said)
	case status >= http.StatusInternalServerError || status == http.StatusRequestTimeout:
		e = newError(store.ErrUnavailable, "the server failed (%s); see its log", said)
	case status < http.StatusBadRequest:
		e = newError(nil, "the server answered %s; a redirect is not followed, so set uri to the catalog's own address", said)
	default:
		e = newError(nil, "the server answered %s", said)
	}
	e.Status, e.Resource = status, reply.ResourceType
	if seconds, err := strconv.ParseUint(resp.Header.Get("Retry-After"), 10, 16); err == nil {
		e.retryAfter = time.Duration(seconds) * time.Second
	} else if at, err := http.ParseTime(resp.Header.Get("Retry-After")); err == nil {
		e.retryAfter = time.Until(at)
	}
	return e
}
