% Bubble sort with a learned comparison. Lists are sorted into descending order, and each pass
% carries the smallest item that is left to the end, so the passes shorten as they go.
nn(comparison, [A, B], Order, [keep, exchange]) :: order(A, B, Order).

pass(Least, [], [], Least).
pass(Held, [Next | Rest], [Held | Passed], Least) :-
    order(Held, Next, keep), pass(Next, Rest, Passed, Least).
pass(Held, [Next | Rest], [Next | Passed], Least) :-
    order(Held, Next, exchange), pass(Held, Rest, Passed, Least).

passes([], Done, Done).
passes([First | Rest], Done, Sorted) :-
    pass(First, Rest, Passed, Least), passes(Passed, [Least | Done], Sorted).

descending(Items, Sorted) :- passes(Items, [], Sorted).
