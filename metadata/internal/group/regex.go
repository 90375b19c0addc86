package group

import (
	"errors"
	"regexp/syntax"

	"github.com/twmb/franz-go/pkg/kerr"
)

// checkRegex refuses a subscription's expression if it is malformed or too dear to run.
func checkRegex(expr string) *refusal {
	parsed, err := syntax.Parse(expr, syntax.Perl)
	if bad, ok := errors.AsType[*syntax.Error](err); ok {
		return refuse(kerr.InvalidRegularExpression, "SubscribedTopicRegex `%s` is not a valid regular expression: %s.", expr, bad.Code)
	}
	if err == nil && regexSteps(parsed) > maxRegexSteps {
		return refuse(kerr.InvalidRegularExpression, "SubscribedTopicRegex is too large once its counted repeats are written out.")
	}
	return nil
}

// regexSteps estimates the size of re's program, without the cost of compiling it.
func regexSteps(re *syntax.Regexp) int {
	steps := 1
	if re.Op == syntax.OpLiteral {
		steps = len(re.Rune)
	}
	for _, sub := range re.Sub {
		steps += regexSteps(sub)
	}
	if re.Op == syntax.OpRepeat {
		steps *= max(re.Min, re.Max, 1)
	}
	return steps
}
