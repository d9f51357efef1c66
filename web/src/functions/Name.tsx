import { partsOf } from "../frame/names";

/** A function's name. Where there is too little room, its scope gives way first, from the left. */
export function Name({ name }: { name: string }) {
  const own = partsOf(name).at(-1) ?? name;
  return (
    <span class="qualified">
      {own !== name && (
        <bdi class="scope">
          <bdi dir="ltr">{name.slice(0, name.length - own.length)}</bdi>
        </bdi>
      )}
      <bdi>{own}</bdi>
    </span>
  );
}
