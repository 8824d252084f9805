module smcsock/tests

go 1.19
