package carrier

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"
)

func TestACallThatWasSentIsNeverSentAgain(t *testing.T) {
	var calls atomic.Int32
	vendor := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		if calls.Add(1) > 1 {
			panic(http.ErrAbortHandler) // closes the warm connection without a reply
		}
	}))
	defer vendor.Close()
	client := NewClient(4, time.Minute)
	defer client.Close()
	get := func() Class {
		return client.Do(t.Context(), Request{URL: vendor.URL, Header: GetHeader("")}, func(int, []byte) Result { return Result{Class: Answered} }).Class
	}
	if first, second := get(), get(); first != Answered || second != Unavailable || calls.Load() != 2 {
		t.Errorf("got %s and %s from %d calls", first, second, calls.Load())
	}
}
