package console

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
)

// problem is an error with its HTTP status. Its message is for the user.
type problem struct {
	status  int
	Message string `json:"error"`
	// Code is the name of Kafka's error, if the gateway gave one.
	Code string `json:"code,omitempty"`
}

func (p *problem) Error() string { return p.Message }

func problemf(status int, format string, args ...any) error {
	return &problem{status: status, Message: fmt.Sprintf(format, args...)}
}

func invalidf(format string, args ...any) error {
	return problemf(http.StatusBadRequest, format, args...)
}

func refuse(w http.ResponseWriter, err error) {
	p, ok := errors.AsType[*problem](err)
	if !ok {
		p = &problem{status: http.StatusInternalServerError, Message: err.Error()}
	}
	reply(w, p.status, p)
}

func hasStatus(err error, status int) bool {
	p, ok := errors.AsType[*problem](err)
	return ok && p.status == status
}

// refusal words a Kafka error code, and the message that may come with it, as the
// reason why an action failed. It returns nil for no error.
func (c *conn) refusal(code int16, message *string, action string, args ...any) error {
	kind := kerr.TypedErrorForCode(code)
	if code == 0 {
		return nil
	}
	status, verdict, reason := http.StatusBadRequest, "cannot", kind.Description
	if message != nil && *message != "" {
		reason = *message
	}
	switch kind {
	case kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed, kerr.ClusterAuthorizationFailed:
		status, reason = http.StatusForbidden, "the ACLs do not allow it to User:"+c.socket.User()
	case kerr.UnknownTopicOrPartition, kerr.UnknownTopicID, kerr.GroupIDNotFound, kerr.ResourceNotFound:
		status, reason = http.StatusNotFound, "it does not exist"
	case kerr.SecurityDisabled:
		reason = "ACLs apply only once a listener asks for a login (--auth)"
	default:
		if kind.Retriable || kind == kerr.UnknownServerError {
			status, verdict = http.StatusServiceUnavailable, "could not confirm the attempt to"
		}
	}
	return &problem{status: status, Code: kind.Message, Message: verdict + " " + fmt.Sprintf(action, args...) + ": " + strings.TrimSuffix(reason, ".")}
}
