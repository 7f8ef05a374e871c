package share

import (
	"math/rand/v2"
	"testing"
)

func TestEveryUserGetsItsPartAndTheBoundHolds(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		bound, own := 100+random.IntN(400), make([]int, 1+random.IntN(12))
		total := 0
		add := func(user int) bool {
			if own[user] >= Room(bound, len(own), total, own[user]) {
				return false
			}
			own[user], total = own[user]+1, total+1
			return true
		}
		for range 4 * bound { // the first users are the greediest
			if user := random.IntN(1 + random.IntN(len(own))); random.IntN(5) > 0 {
				add(user)
			} else if own[user] > 0 {
				own[user], total = own[user]-1, total-1
			}
		}
		for user := range own {
			for more := true; more; {
				more = add(user)
			}
			if own[user] < bound/(2*len(own)) || total > bound || len(own) == 1 && total != bound {
				t.Fatalf("of %d, the users have %v", bound, own)
			}
		}
	}
}

func TestOneOfManyIdleUsersHasHalfOfTheStore(t *testing.T) {
	for _, users := range []int{2, 512, 1000, 5000} {
		if room := Room(1024, users, 0, 0); room < 512 {
			t.Errorf("one of %d users may have %d of 1024 free places", users, room)
		}
		if room := Room(1024, users, 1024, 0); room < 1 {
			t.Errorf("one of %d users has no place in a full store", users)
		}
	}
}
