"""What an agent's harness does with the Python package. Run it with: python3 main.py"""

import asyncio

import cordon


def one_task() -> None:
    print("sorted:", cordon.run(["sort"], input="pear\napple\n").text.split())
    try:
        cordon.run(["sleep", "60"], limits={"time": "100ms"})
    except cordon.LimitExceeded as error:
        print("stopped by the limit on", error.limit)


def a_notebook() -> None:
    with cordon.Sandbox() as box:
        box.write_file("sales.csv", "Lagos,30\nZurich,12\n")
        loaded = box.step("sales = dict(line.split(',') for line in open('sales.csv'))")

        box.run("rm sales.csv")
        box.step("sales.clear()")
        box.rollback(loaded)
        print("after the rollback:", box.list_files(), box.step("len(sales)").text.strip())

        with box.fork() as twin:
            twin.step("sales['Oslo'] = '58'")
            for name, each in ("original", box), ("fork", twin):
                each.step("print(sum(map(int, sales.values())), file=open('total', 'w'))")
                print(f"total in the {name}:", int(each.read_file("total")))


async def many_at_once() -> None:
    tasks = [cordon.run_async(["expr", str(number), "*", str(number)]) for number in range(1, 6)]
    print("squares:", [int(result.stdout) for result in await asyncio.gather(*tasks)])


one_task()
a_notebook()
asyncio.run(many_at_once())
